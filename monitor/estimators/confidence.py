"""The share of images whose top probability passes a threshold."""

from typing import ClassVar

import numpy as np
from scipy.special import softmax

from monitor.estimators.base import Array
from monitor.estimators.threshold import ThresholdEstimator
from monitor.inference.top1 import Evidence


class Confidence(ThresholdEstimator):
    """Estimates accuracy as the share of images that are predicted with high confidence."""

    name: ClassVar[str] = "confidence"

    def describe(self, evidence: Evidence) -> Array:
        return np.asarray(softmax(evidence.signals.logits / self.temperature, axis=1).max(1))
