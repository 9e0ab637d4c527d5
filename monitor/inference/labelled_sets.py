"""Scoring labelled images that are already decoded."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from torch import Tensor

from monitor.common.errors import MonitorError
from monitor.datasets.decoded import Dataset, Indices
from monitor.imaging.ops import to_images, to_pixels
from monitor.imaging.preprocessing import Pixels
from monitor.inference.lanes import Lanes
from monitor.inference.signals import NOT_FINITE, Labelled, Signals
from monitor.inference.threads import leaving_cores_free
from monitor.models.device import batch_size_for

Change = Callable[[Tensor], Tensor] | None


def score_rows(
    lanes: Lanes,
    data: Dataset,
    rows: Indices,
    change: Change = None,
    advance: Callable[[int], object] = int,
) -> Labelled:
    return score_sets(lanes, data, [(rows, change)], advance)[0]


def score_sets(
    lanes: Lanes,
    data: Dataset,
    sets: Sequence[tuple[Indices, Change]],
    advance: Callable[[int], object] = int,
) -> list[Labelled]:
    """Score several sets of rows in one run, so that no lane waits at the end of a set."""
    batches = (batch for rows, change in sets for batch in _batches(lanes, data, rows, change))
    scored, parts = [], lanes.map(lanes.signals, batches)
    with leaving_cores_free():
        for rows, _ in sets:
            taken: list[Signals] = []
            while sum(map(len, taken)) < len(rows):
                taken.append(part := next(parts))
                if not part.finite.all():
                    raise MonitorError(f"{NOT_FINITE}; check its weights and its preprocessing")
                advance(len(part))
            scored.append(Labelled(Signals.join(taken), data.labels[rows]))
    return scored


def _batches(lanes: Lanes, data: Dataset, rows: Indices, change: Change) -> Iterator[Pixels]:
    # A change draws its random numbers by the batch. It gets batches of a fixed size, so that the
    # result does not depend on the lanes' batch size.
    count = math.ceil(len(rows) / batch_size_for(lanes.device, data.size))
    for batch in np.array_split(rows, count):
        pixels = data.pixels(batch)
        pixels = to_pixels(change(to_images(pixels, lanes.device))) if change else pixels
        yield from np.split(pixels, range(lanes.batch_size, len(pixels), lanes.batch_size))
