"""Average thresholded confidence (Garg et al. 2022), on negative entropy."""

from typing import ClassVar, Self

import numpy as np

from monitor.estimators.base import Array, Estimator, Reference
from monitor.estimators.softmax import certainty, fit_temperature
from monitor.inference.top1 import Evidence


class AverageThresholdedConfidence(Estimator):
    """Estimates accuracy as the share of images above a certainty that is set on clean images."""

    name: ClassVar[str] = "atc"

    temperature: float
    threshold: float
    """As many clean images fall under it as are misclassified."""

    @classmethod
    def prepare(cls, reference: Reference) -> Self:
        clean, temperature = reference.clean, fit_temperature(reference.clean)
        scores = certainty(clean.signals.logits / temperature)
        return cls(temperature=temperature, threshold=np.quantile(scores, 1 - clean.correct.mean()))

    def describe(self, evidence: Evidence) -> Array:
        scores = certainty(evidence.signals.logits / self.temperature)
        return np.array(np.mean(scores >= self.threshold))
