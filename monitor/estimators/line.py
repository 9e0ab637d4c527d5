"""Estimators that are a robust line in one statistic of a window."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.optimize import least_squares

from monitor.estimators.base import Array, Estimator, Prediction, Trial, sampled
from monitor.inference.top1 import Evidence

HUBER_SIGMAS, MIN_SIGMA = 1.35, 1e-3


class LineEstimator(Estimator):
    """The base of estimators that map one statistic of a window to accuracy by a straight line.

    The line goes through the clean windows: a free intercept would read healthy data as shifted.
    """

    clean_statistic: float = 0
    clean_accuracy: float = 0
    slope: float = 0

    def fitted(self, descriptions: Sequence[Array], trials: Sequence[Trial]) -> Self:
        x, y = np.array(descriptions, float), np.array([trial.accuracy for trial in trials])
        clean = [not trial.families and not trial.skewed for trial in trials]
        # Several of the statistics move with the class mix, and such sets would only bend the line.
        usable = [not trial.foreign and not trial.skewed for trial in trials]
        clean_x, clean_y = float(x[clean].mean()), float(y[clean].mean())
        slope = huber_slope(x[usable] - clean_x, y[usable] - clean_y)
        return self.model_copy(
            update={"clean_statistic": clean_x, "clean_accuracy": clean_y, "slope": slope}
        )

    def predict(self, description: Array, evidence: Evidence) -> Prediction:
        change = self.slope * (float(description) - self.clean_statistic)
        return sampled(self.clean_accuracy + change, evidence)


def huber_slope(x: Array, y: Array) -> float:
    """Return the slope of a robust line through the origin.

    scikit-learn's fit is not used, because it raises when its line search stalls.
    """
    # Slow to import, and only calibration needs it.
    from scipy.stats import median_abs_deviation

    if not (scale := float(np.abs(x).max())):
        return 0
    x = x / scale
    slope = x @ y / (x @ x)
    for _ in range(3):
        sigma = max(median_abs_deviation(y - slope * x, scale="normal"), MIN_SIGMA)
        fit = least_squares(lambda b: b * x - y, slope, loss="huber", f_scale=HUBER_SIGMAS * sigma)
        (slope,) = fit.x
    return float(slope / scale)
