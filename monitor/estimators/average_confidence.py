"""The mean top probability."""

from typing import ClassVar, Self

import numpy as np

from monitor.estimators.base import Array, Estimator, Reference
from monitor.estimators.softmax import fit_temperature, softmax
from monitor.inference.top1 import Evidence


class AverageConfidence(Estimator):
    name: ClassVar[str] = "average-confidence"

    temperature: float

    @classmethod
    def prepare(cls, reference: Reference) -> Self:
        return cls(temperature=fit_temperature(reference.clean))

    def describe(self, evidence: Evidence) -> Array:
        return np.array(softmax(evidence.signals.logits / self.temperature).max(1).mean())
