"""Scoring labelled images that are already decoded."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from torch import Tensor

from monitor.dataset import Dataset, Indices
from monitor.errors import MonitorError
from monitor.imaging.ops import to_images, to_pixels
from monitor.imaging.preprocessing import Pixels
from monitor.models.device import batch_size_for
from monitor.scoring.lanes import Lanes
from monitor.scoring.signals import NOT_FINITE, Labelled, Signals
from monitor.scoring.threads import leaving_cores_free


def score_rows(
    lanes: Lanes,
    data: Dataset,
    rows: Indices,
    change: Callable[[Tensor], Tensor] | None = None,
    advance: Callable[[int], object] = int,
) -> Labelled:
    def batches() -> Iterator[Pixels]:
        # A change draws random numbers by the batch, so its batches do not follow the lanes' size.
        count = math.ceil(len(rows) / batch_size_for(lanes.device, data.size))
        for batch in np.array_split(rows, count):
            pixels = data.pixels(batch)
            pixels = to_pixels(change(to_images(pixels, lanes.device))) if change else pixels
            yield from np.split(pixels, range(lanes.batch_size, len(pixels), lanes.batch_size))

    parts = []
    with leaving_cores_free():
        for part in lanes.map(lanes.signals, batches()):
            if not part.finite.all():
                raise MonitorError(f"{NOT_FINITE}; check its weights and its preprocessing")
            parts.append(part)
            advance(len(part))
    return Labelled(Signals.join(parts), data.labels[rows])
