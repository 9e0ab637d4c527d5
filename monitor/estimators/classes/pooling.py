"""Adds up each class's counts over as many recent windows as it needs."""

from collections.abc import Sequence

import numpy as np

from monitor.estimators.classes.counts import Tally, Vector

ENOUGH_IMAGES, MOST_WINDOWS = 40, 100


class Pooled:
    """Each class's sums over its own span of windows. The tallies come newest first."""

    def __init__(self, tallies: Sequence[Tally]) -> None:
        columns = zip(*(vars(each).values() for each in tallies), strict=True)
        predicted, true, right, worth, own_error, times = (np.vstack(each) for each in columns)
        images = np.maximum(true, predicted) * worth
        self._used = images.cumsum(0) - images < ENOUGH_IMAGES
        self.true_by_window = true
        self.predicted, self.true, self.right = map(self.sum, (predicted, true, right))
        weights = true + predicted + 1e-9
        self.independence, self.own_error = (
            self.sum(weights * each) / self.sum(weights) for each in (worth, own_error)
        )
        self.windows = self._used.sum(0)
        self.first_image_at = np.where(self._used, times, np.inf).min(0)

    def sum(self, values: Vector) -> Vector:
        """Adds up (windows, classes) values over each class's span."""
        return np.asarray((values * self._used).sum(0))
