"""A line in the nuclear norm of the window's class probabilities (Deng et al. 2023)."""

from typing import ClassVar, Self

import numpy as np
import torch
from scipy.special import softmax

from monitor.estimators.base import Array, Reference
from monitor.estimators.line import LineEstimator
from monitor.estimators.softmax import fit_temperature
from monitor.inference.top1 import Evidence


class NuclearNorm(LineEstimator):
    """Estimates accuracy from how confident and how varied a window's predictions are."""

    name: ClassVar[str] = "nuclear-norm"

    temperature: float

    @classmethod
    def prepare(cls, reference: Reference) -> Self:
        return cls(temperature=fit_temperature(reference.clean))

    def describe(self, evidence: Evidence) -> Array:
        probabilities = torch.from_numpy(
            softmax(evidence.signals.logits / self.temperature, axis=1)
        )
        largest = (min(probabilities.shape) * len(probabilities)) ** 0.5
        return np.array(float(torch.linalg.svdvals(probabilities).sum()) / largest)
