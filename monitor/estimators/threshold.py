"""Estimators that count the images whose score passes a threshold."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from monitor.estimators.base import Array, Estimator, Prediction, Reference, Trial, sampled
from monitor.estimators.softmax import fit_temperature
from monitor.inference.top1 import Evidence


class ThresholdEstimator(Estimator):
    """The base of estimators that report the share of images whose score passes a threshold.

    The papers set the threshold by hand. This takes the best one over the calibration sets.
    """

    temperature: float
    threshold: float = 0

    @classmethod
    def prepare(cls, reference: Reference) -> Self:
        return cls(temperature=fit_temperature(reference.clean))

    def fitted(self, descriptions: Sequence[Array], trials: Sequence[Trial]) -> Self:
        candidates = np.quantile(np.concatenate(descriptions), np.linspace(0, 1, 201))
        errors = [
            abs(1 - np.searchsorted(np.sort(scores), candidates) / len(scores) - trial.accuracy)
            for scores, trial in zip(descriptions, trials, strict=True)
            if not trial.foreign
        ]
        return self.model_copy(update={"threshold": float(candidates[np.mean(errors, 0).argmin()])})

    def predict(self, description: Array, evidence: Evidence) -> Prediction:
        return sampled(float(np.mean(description >= self.threshold)), evidence)
