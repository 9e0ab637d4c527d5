"""The share of images whose normalised entropy is under a threshold."""

from typing import ClassVar

from monitor.estimators.base import Array
from monitor.estimators.softmax import certainty
from monitor.estimators.threshold import ThresholdEstimator
from monitor.inference.top1 import Evidence


class Entropy(ThresholdEstimator):
    """Estimates accuracy as the share of images whose prediction has a low entropy."""

    name: ClassVar[str] = "entropy"

    def describe(self, evidence: Evidence) -> Array:
        return certainty(evidence.signals.logits / self.temperature)
