"""Corrects the estimate for all images with a sample's labels (prediction-powered inference)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Z = 1.8
"""Above the normal's 1.645, because the variance is itself estimated from a few rare errors."""


class Figure(NamedTuple):
    """An accuracy with its 90% interval."""

    accuracy: float
    lower: float
    upper: float


def wilson(accuracy: float, size: float, z: float) -> Figure:
    weight = z**2 / size
    centre = (accuracy + weight / 2) / (1 + weight)
    half = np.sqrt(weight * accuracy * (1 - accuracy) + weight**2 / 4) / (1 + weight)
    return Figure(accuracy, max(float(centre - half), 0), min(float(centre + half), 1))


def combine(right: ArrayLike, chances: ArrayLike, mean_chance: float, population: int) -> Figure:
    """The population's accuracy, from the sample's labels and the estimator's chances.

    `chances` are the estimator's for the sample, and `mean_chance` is over the population. The
    result holds however wrong the estimator is: chances that predict nothing get no weight.
    """
    right, chances = np.asarray(right, float), np.asarray(chances, float)
    size, measured = len(right), float(right.mean())
    if size >= population:
        return Figure(measured, measured, measured)
    covariance = np.mean((right - measured) * (chances - chances.mean()))
    weight = float(np.clip(covariance / max(chances.var(), 1e-9), 0, 1))
    accuracy = float(np.clip(measured + weight * (mean_chance - chances.mean()), 0, 1))
    # A sample in which the estimator was never far wrong may just have missed those images.
    unexplained = (size * np.var(right - weight * chances) + 0.5) / (size * right.var() + 0.5)
    return wilson(accuracy, (size - 1) / min(unexplained, 1) / (1 - size / population), Z)
