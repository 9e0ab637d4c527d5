"""The 90% interval: an estimator's own error, and the noise of a finite window."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from monitor.estimators.base import Prediction, proportion_variance

TAIL = 0.05
Z = NormalDist().inv_cdf(1 - TAIL)
KNOTS = 7


class Band(BaseModel):
    """How far the truth lay below and above an estimate, on shifts that the fit had not seen."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    estimates: list[float]
    below: list[float]
    above: list[float]

    @classmethod
    def fit(cls, held_out: Sequence[Prediction], truths: Sequence[float], images: int) -> Self:
        """`images` is how many labelled images all the windows were drawn from."""
        estimates = np.array([prediction.accuracy for prediction in held_out])
        noise = np.array([prediction.variance for prediction in held_out])
        errors = np.array(truths) - estimates
        knots = np.unique(np.quantile(estimates, np.linspace(0, 1, KNOTS)))
        below: list[float] = []
        above: list[float] = []
        for knot in knots:
            near = np.argsort(abs(estimates - knot))[: len(estimates) // 4]
            low, high = np.quantile(errors[near], [TAIL, 1 - TAIL])
            # The luck of the labelled sample is in every window alike, so the errors hide it.
            shared = Z**2 * proportion_variance(knot, images)
            for side, reach in ((below, max(-low, 0)), (above, max(high, 0))):
                side.append(math.sqrt(max(reach**2 - Z**2 * noise[near].mean(), 0) + shared))
        return cls(estimates=knots.tolist(), below=below, above=above)

    def around(self, prediction: Prediction) -> tuple[float, float]:
        accuracy = prediction.accuracy
        below, above = (
            math.hypot(np.interp(accuracy, self.estimates, side), Z * prediction.variance**0.5)
            for side in (self.below, self.above)
        )
        return max(accuracy - below, 0) if prediction.in_range else 0, min(accuracy + above, 1)
