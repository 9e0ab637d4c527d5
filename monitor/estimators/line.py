"""A robust line from one statistic of a window to its accuracy."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from monitor.estimators.base import Trial


class Line(BaseModel):
    """Passes through the clean windows' point: a free intercept reads healthy data as shifted."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    clean_statistic: float
    clean_accuracy: float
    slope: float

    @classmethod
    def fit(cls, statistics: Sequence[float], trials: Sequence[Trial]) -> Self:
        # Slow to import, and only calibration needs it.
        from sklearn.linear_model import HuberRegressor

        x, y = np.array(statistics), np.array([trial.accuracy for trial in trials])
        clean = np.array([not trial.families for trial in trials])
        clean_x, clean_y, scale = x[clean].mean(), y[clean].mean(), x.std() or 1
        huber = HuberRegressor(fit_intercept=False, alpha=0, max_iter=1000)
        huber.fit((x[:, None] - clean_x) / scale, y - clean_y)
        return cls(clean_statistic=clean_x, clean_accuracy=clean_y, slope=huber.coef_[0] / scale)

    def __call__(self, statistic: float) -> float:
        accuracy = self.clean_accuracy + self.slope * (statistic - self.clean_statistic)
        return min(max(accuracy, 0), 1)
