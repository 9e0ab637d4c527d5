"""The estimator of Deng, Gould and Zheng (2021): a line in the rotation head's accuracy."""

from typing import ClassVar, Self

import numpy as np

from monitor.estimators.base import Array, Reference
from monitor.estimators.line import LineEstimator
from monitor.inference.top1 import Evidence


class RotationAccuracy(LineEstimator):
    """Estimates accuracy from how often the rotation head names an image's turn."""

    name: ClassVar[str] = "rotation"
    needs_rotations: ClassVar[bool] = True

    @classmethod
    def prepare(cls, reference: Reference) -> Self:
        return cls()

    def describe(self, evidence: Evidence) -> Array:
        return np.array(evidence.signals.rotation_hits.mean(dtype=float))
