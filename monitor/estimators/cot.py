"""Confidence optimal transport (Lu et al. 2023).

The error is the cost of moving the predictions onto labels in the reference's proportions.
"""

from typing import ClassVar, Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from monitor.estimators.base import Array, Estimator, Reference
from monitor.estimators.softmax import fit_temperature
from monitor.inference.top1 import Evidence

MAX_AT_ONCE = 1000
"""Exact transport is cubic in the number of images, so a large window is done in parts."""


class ConfidenceTransport(Estimator):
    """Estimates accuracy as the mean probability of labels assigned in the reference class mix."""

    name: ClassVar[str] = "cot"

    temperature: float
    class_shares: Array

    @classmethod
    def prepare(cls, reference: Reference) -> Self:
        clean = reference.clean
        counts = np.bincount(clean.labels, minlength=clean.signals.logits.shape[1])
        return cls(temperature=fit_temperature(clean), class_shares=counts / len(clean))

    def describe(self, evidence: Evidence) -> Array:
        signals = evidence.signals
        probabilities = softmax(
            signals.logits[np.argsort(signals.hashes)] / self.temperature, axis=1
        )
        kept = 0.0
        for part in np.array_split(probabilities, -(-len(probabilities) // MAX_AT_ONCE)):
            labels = np.searchsorted(
                self.class_shares.cumsum(), (np.arange(len(part)) + 0.5) / len(part)
            )
            gains = part[:, labels]
            kept += gains[linear_sum_assignment(gains, maximize=True)].sum()
        return np.array(kept / len(probabilities))
