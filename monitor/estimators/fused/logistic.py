"""Logistic regression over named inputs. Its coefficients are readable in the manifest."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.optimize import brentq
from scipy.special import expit, logit

from monitor.estimators.base import Array

MAX_OFFSET = 40.0
"""The most that `with_mean` moves log-odds, up or down."""


class Logistic(BaseModel):
    """A fitted logistic regression over the named fields of a structured array."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    intercept: float = 0
    weights: dict[str, float] = {}

    @classmethod
    def fit(cls, rows: Array, names: Sequence[str], outcomes: Array) -> Self:
        # Slow to import, and only calibration needs it.
        from sklearn.linear_model import LogisticRegression

        if outcomes.all() or not outcomes.any():
            return cls(intercept=logit((outcomes.sum() + 1) / (len(outcomes) + 2)))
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
        return np.asarray(expit(self.log_odds(rows)))


def with_mean(log_odds: Array, mean: float) -> Array:
    """Return probabilities that average `mean`, by adding one constant to all the log-odds."""

    def excess(offset: float) -> float:
        return float(expit(log_odds + offset).mean() - mean)

    if excess(-MAX_OFFSET) < 0 < excess(MAX_OFFSET):
        offset = brentq(excess, -MAX_OFFSET, MAX_OFFSET)
    else:
        # No offset reaches a mean of 0 or 1, so the nearer limit is taken.
        offset = MAX_OFFSET if excess(MAX_OFFSET) <= 0 else -MAX_OFFSET
    return np.asarray(expit(log_odds + offset))
