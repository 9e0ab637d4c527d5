"""The 90% interval: an estimator's own error, and the noise of a finite window."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from monitor.estimators.base import Array, Prediction, proportion_variance
from monitor.inference.signals import Labelled

COVERAGE = 0.9
Z = NormalDist().inv_cdf((1 + COVERAGE) / 2)
REALITY_SHARE, MAX_REALITY = 0.5, 0.025
"""An allowance for real shifts, which cause errors that synthetic ones do not.

It is `REALITY_SHARE` of the drop in accuracy, up to `MAX_REALITY`.
"""


@dataclass(frozen=True)
class Estimate:
    """A window's estimated accuracy, with its interval."""

    accuracy: float
    lower: float
    upper: float
    out_of_range: bool
    per_image: Array | None


class Band(BaseModel):
    """Puts the 90% interval around an estimator's prediction.

    It is fitted by normalised conformal prediction, on shifts that the estimator had not seen. It
    is symmetric on purpose: real shifts do not miss on the same side as synthetic ones.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    reach: float
    """The estimator's own error for each unit of its doubt."""
    reference_accuracy: float
    reference_variance: float
    """The sampling variance of the reference accuracy.

    Every calibration window shares that error, so the held-out errors do not show it.
    """

    @classmethod
    def fit(cls, held_out: Sequence[Prediction], truths: Sequence[float], clean: Labelled) -> Self:
        needed = [
            max((each.accuracy - truth) ** 2 - Z**2 * each.variance, 0) ** 0.5 / each.doubt
            for each, truth in zip(held_out, truths, strict=True)
        ]
        return cls(
            reach=np.quantile(needed, COVERAGE, method="higher"),
            reference_accuracy=clean.correct.mean(),
            reference_variance=proportion_variance(clean.correct.mean(), len(clean)),
        )

    def around(self, prediction: Prediction) -> Estimate:
        noise = prediction.variance + self.reference_variance
        accuracy, chances = prediction.accuracy, prediction.per_image
        reality = min(REALITY_SHARE * max(self.reference_accuracy - accuracy, 0), MAX_REALITY)
        half = math.hypot(self.reach * prediction.doubt, reality, Z * noise**0.5)
        if prediction.in_range:
            return Estimate(
                accuracy, max(accuracy - half, 0.0), min(accuracy + half, 1.0), False, chances
            )
        # Outside the calibrated range, the estimate must not look healthy, nor the interval narrow.
        capped = min(accuracy, self.reference_accuracy / 2)
        upper = min(capped + half, self.reference_accuracy)
        if chances is not None and capped < accuracy:
            chances = chances * capped / accuracy
        return Estimate(capped, 0.0, (upper + self.reference_accuracy) / 2, True, chances)
