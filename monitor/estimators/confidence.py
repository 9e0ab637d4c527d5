"""The share of images whose top probability passes a threshold."""

from typing import ClassVar

import numpy as np

from monitor.estimators.base import Array
from monitor.estimators.softmax import softmax
from monitor.estimators.threshold import ThresholdEstimator
from monitor.inference.top1 import Evidence


class Confidence(ThresholdEstimator):
    name: ClassVar[str] = "confidence"

    def describe(self, evidence: Evidence) -> Array:
        return np.asarray(softmax(evidence.signals.logits / self.temperature).max(1))
