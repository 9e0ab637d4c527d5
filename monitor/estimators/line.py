"""Estimators that are a robust line in one statistic of a window."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from monitor.estimators.base import Array, Estimator, Prediction, Trial, sampled
from monitor.scoring.top1 import Evidence


class LineEstimator(Estimator):
    """The line goes through the clean windows: a free intercept reads healthy data as shifted."""

    clean_statistic: float = 0
    clean_accuracy: float = 0
    slope: float = 0

    def fitted(self, descriptions: Sequence[Array], trials: Sequence[Trial]) -> Self:
        # Slow to import, and only calibration needs it.
        from sklearn.linear_model import HuberRegressor

        x, y = np.array(descriptions, float), np.array([trial.accuracy for trial in trials])
        clean = [not trial.families and not trial.skewed for trial in trials]
        # Several of the statistics move with the class mix, and such sets would only bend the line.
        usable = [not trial.foreign and not trial.skewed for trial in trials]
        x, y, clean_x, clean_y = (
            x[usable],
            y[usable],
            float(x[clean].mean()),
            float(y[clean].mean()),
        )
        scale = x.std() or 1
        huber = HuberRegressor(fit_intercept=False, alpha=0, max_iter=1000)
        slope = float(huber.fit((x[:, None] - clean_x) / scale, y - clean_y).coef_[0] / scale)
        return self.model_copy(
            update={"clean_statistic": clean_x, "clean_accuracy": clean_y, "slope": slope}
        )

    def predict(self, description: Array, evidence: Evidence) -> Prediction:
        change = self.slope * (float(description) - self.clean_statistic)
        return sampled(self.clean_accuracy + change, evidence)
