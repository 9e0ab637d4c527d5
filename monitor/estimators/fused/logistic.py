"""Logistic regression over named inputs. Its coefficients are readable in the manifest."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from monitor.estimators.base import Array


class Logistic(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    intercept: float = 0
    weights: dict[str, float] = {}

    @classmethod
    def fit(cls, rows: Array, names: Sequence[str], outcomes: Array) -> Self:
        # Slow to import, and only calibration needs it.
        from sklearn.linear_model import LogisticRegression

        if outcomes.all() or not outcomes.any():
            return cls(intercept=np.log((outcomes.sum() + 1) / ((~outcomes).sum() + 1)))
        inputs = np.stack([rows[name] for name in names], 1).astype(float)
        mean, scale = inputs.mean(0), inputs.std(0) + 1e-6
        model = LogisticRegression(C=0.1, solver="newton-cholesky")
        weights = model.fit((inputs - mean) / scale, outcomes).coef_[0] / scale
        intercept = model.intercept_[0] - weights @ mean
        return cls(intercept=intercept, weights=dict(zip(names, weights, strict=True)))

    def log_odds(self, rows: Array) -> Array:
        total = np.full(len(rows), self.intercept)
        for name, weight in self.weights.items():
            total += weight * rows[name]
        return total

    def __call__(self, rows: Array) -> Array:
        return sigmoid(self.log_odds(rows))


def sigmoid(log_odds: Array | float) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(np.divide(log_odds, 2)))


def with_mean(log_odds: Array, mean: float) -> Array:
    """Probabilities in the same order, with all their odds scaled to reach `mean`."""
    low, high = -40.0, 40.0
    for _ in range(36):
        middle = (low + high) / 2
        low, high = (middle, high) if sigmoid(log_odds + middle).mean() < mean else (low, middle)
    return sigmoid(log_odds + low)
