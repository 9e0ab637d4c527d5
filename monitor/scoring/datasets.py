"""Scoring labelled images that are already decoded."""

import math
from collections.abc import Callable

import numpy as np
from torch import Tensor

from monitor.dataset import Dataset, Indices
from monitor.imaging.ops import to_images, to_pixels
from monitor.models.device import batch_size_for
from monitor.scoring.passes import Passes
from monitor.scoring.signals import Labelled, Signals


def score_rows(
    passes: Passes,
    data: Dataset,
    rows: Indices,
    change: Callable[[Tensor], Tensor] | None = None,
    advance: Callable[[int], object] = int,
) -> Labelled:
    parts = []
    for batch in np.array_split(
        rows, math.ceil(len(rows) / batch_size_for(passes.device, data.size))
    ):
        pixels = data.pixels(batch)
        parts.append(
            passes(to_pixels(change(to_images(pixels, passes.device))) if change else pixels)
        )
        advance(len(batch))
    return Labelled(Signals.join(parts), data.labels[rows])
