"""The 90% interval: an estimator's own error, and the noise of a finite window."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from monitor.estimators.base import Prediction, Strangeness, proportion_variance
from monitor.estimators.posterior import Posterior
from monitor.inference.signals import Labelled

COVERAGE = 0.9
Z = NormalDist().inv_cdf((1 + COVERAGE) / 2)


@dataclass(frozen=True)
class Estimate:
    """A window's estimated accuracy, with its interval."""

    accuracy: float
    lower: float
    upper: float
    out_of_range: bool
    changed: bool
    posterior: Posterior | None
    strangeness: Strangeness | None
    own_error: float


class Band(BaseModel):
    """Puts the 90% interval around an estimator's prediction.

    For a baseline, it is fitted by normalised conformal prediction, on shifts left out of its fit.
    It is symmetric on purpose: real shifts do not miss on the same side as synthetic ones.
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

    @classmethod
    def as_predicted(cls, reference_accuracy: float) -> Self:
        """Returns the band of an estimator that knows its own error."""
        return cls(reach=1, reference_accuracy=reference_accuracy, reference_variance=0)

    def around(self, prediction: Prediction) -> Estimate:
        """An out-of-range window keeps its estimate, in an interval that rules nothing out."""
        accuracy, noise = prediction.accuracy, prediction.variance + self.reference_variance
        half = math.hypot(self.reach * prediction.doubt, Z * noise**0.5)
        half = half if prediction.in_range else 1
        return Estimate(
            accuracy,
            lower=max(accuracy - half, 0.0),
            upper=min(accuracy + half, 1.0),
            out_of_range=not prediction.in_range,
            changed=prediction.changed,
            posterior=prediction.posterior,
            strangeness=prediction.strangeness,
            own_error=self.reach * prediction.doubt,
        )
