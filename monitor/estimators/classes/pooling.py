"""Adds up each class's counts over as many recent windows as it needs."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from monitor.estimators.classes.counts import Tally, Vector

ENOUGH_IMAGES, LONG_SPAN_IMAGES, MOST_WINDOWS = 40, 120, 100


class Pooled:
    """Each class's sums over its own span of windows. The tallies come newest first.

    A span does not reach back past a change in the images, or their recovery.
    """

    def __init__(self, tallies: Sequence[Tally], enough: int = ENOUGH_IMAGES) -> None:
        alike = takewhile(lambda each: each.changed == tallies[0].changed, tallies)
        columns = zip(*(vars(each).values() for each in alike), strict=True)
        predicted, true, right, worth, own_error, times, _ = (np.vstack(each) for each in columns)
        images = np.maximum(true, predicted) * worth
        self._used = images.cumsum(0) - images < enough
        self.true_by_window = true
        self.predicted, self.true, self.right = map(self.sum, (predicted, true, right))
        weights = true + predicted + 1e-9
        self.independence, self.own_error = (
            self.sum(weights * each) / self.sum(weights) for each in (worth, own_error)
        )
        self.all_images = self.sum(predicted.sum(1, keepdims=True))
        self.windows = self._used.sum(0)
        self.first_image_at = np.where(self._used, times, np.inf).min(0)

    def sum(self, values: Vector) -> Vector:
        """Adds up (windows, classes) values over each class's span."""
        return np.asarray((values * self._used).sum(0))
