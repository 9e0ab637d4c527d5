"""The mean top probability."""

from typing import ClassVar, Self

import numpy as np
from scipy.special import softmax

from monitor.estimators.base import Array, Estimator, Reference
from monitor.estimators.softmax import fit_temperature
from monitor.inference.top1 import Evidence


class AverageConfidence(Estimator):
    """Estimates accuracy as the mean top probability, after temperature scaling."""

    name: ClassVar[str] = "average-confidence"

    temperature: float

    @classmethod
    def prepare(cls, reference: Reference) -> Self:
        return cls(temperature=fit_temperature(reference.clean))

    def describe(self, evidence: Evidence) -> Array:
        return np.array(softmax(evidence.signals.logits / self.temperature, axis=1).max(1).mean())
