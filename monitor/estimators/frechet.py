"""A line in the Fréchet distance between reference and window features (Deng and Zheng 2021)."""

from typing import ClassVar, Self

import numpy as np
import torch

from monitor.estimators.base import Array, Reference
from monitor.estimators.line import LineEstimator
from monitor.inference.top1 import Evidence

DIMENSIONS = 64
"""How many leading components are kept. A window cannot estimate a covariance in many more."""


class FrechetDistance(LineEstimator):
    """Estimates accuracy from how far a window's features lie from the clean ones."""

    name: ClassVar[str] = "frechet"

    centre: Array
    axes: Array
    deviations: Array

    @classmethod
    def prepare(cls, reference: Reference) -> Self:
        features = reference.clean.signals.features
        centre = features.mean(0)
        _, lengths, axes = np.linalg.svd(features - centre, full_matrices=False)
        deviations = lengths[:DIMENSIONS] / (len(features) - 1) ** 0.5
        return cls(centre=centre, axes=axes[:DIMENSIONS].T, deviations=deviations)

    def describe(self, evidence: Evidence) -> Array:
        offsets = torch.from_numpy(evidence.signals.features - self.centre)
        projected = (offsets @ torch.from_numpy(self.axes)).double()
        covariance, deviations = projected.T.cov(), torch.from_numpy(self.deviations).double()
        # The reference's covariance is diagonal on its own axes, so its root is `deviations`.
        shared = torch.linalg.eigvalsh(deviations[:, None] * covariance * deviations)
        spread = (
            deviations.square().sum() + covariance.trace() - 2 * shared.clamp(min=0).sqrt().sum()
        )
        return np.array(float((offsets.mean(0).square().sum() + spread).clamp(min=0).sqrt()))
