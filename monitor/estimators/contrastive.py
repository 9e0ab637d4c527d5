"""The estimator of the contrastive AutoEval paper: a line in SimCLR top-1."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from monitor.estimators.base import Array, Prediction, Reference, Trial, proportion_variance
from monitor.estimators.line import LineEstimator
from monitor.inference.top1 import Evidence


class Contrastive(LineEstimator):
    """Estimates accuracy from SimCLR top-1. A top-1 far outside those fitted on is out of range."""

    name: ClassVar[str] = "contrastive"

    lowest: float = 0
    highest: float = 1

    @classmethod
    def prepare(cls, reference: Reference) -> Self:
        return cls()

    def describe(self, evidence: Evidence) -> Array:
        return np.array(evidence.top1)

    def fitted(self, descriptions: Sequence[Array], trials: Sequence[Trial]) -> Self:
        seen = [trial.evidence.top1 for trial in trials if not trial.foreign]
        line = super().fitted(descriptions, trials)
        return line.model_copy(update={"lowest": min(seen), "highest": max(seen)})

    def predict(self, description: Array, evidence: Evidence) -> Prediction:
        on_line = super().predict(description, evidence)
        noise = proportion_variance(evidence.top1, evidence.effective_size)
        slack = 3 * noise**0.5
        return Prediction(
            on_line.accuracy,
            variance=on_line.variance + self.slope**2 * noise,
            in_range=self.lowest - slack <= evidence.top1 <= self.highest + slack,
        )
