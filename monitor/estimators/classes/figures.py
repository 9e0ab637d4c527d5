"""Recall and precision with their intervals, and how far each is under what it should be.

Shares are compared as angles, 2 * arcsin(sqrt(share)). There the variance of a share of n images
is 1 / n whatever the share, so that each source of error is one term of a sum.
"""

from typing import NamedTuple

import numpy as np

from monitor.estimators.classes.baseline import Baseline
from monitor.estimators.classes.counts import Vector
from monitor.estimators.classes.pooling import Pooled
from monitor.estimators.interval import Z

OWN_ERROR = 3.0
"""A class's error as an angle, for each unit of the estimator's own error in accuracy."""
TINY = 1e-6


class Shares(NamedTuple):
    """One figure of every class. It is NaN for a class that has no images to be a share of."""

    value: Vector
    lower: Vector
    upper: Vector
    reference: Vector
    shortfall: Vector
    """Standard errors by which the value is under the reference."""


def angle(share: Vector) -> Vector:
    return np.asarray(2 * np.arcsin(np.sqrt(share.clip(0, 1))))


def share_of(angles: Vector) -> Vector:
    return np.asarray(np.sin(angles.clip(0, np.pi) / 2) ** 2)


def recall(pooled: Pooled, baseline: Baseline) -> Shares:
    labelled, rates = baseline.reference.labelled + 0.5, baseline.rates
    return _shares(
        pooled, pooled.true, rates.diagonal(), 1 / labelled, 1 / baseline.images, baseline
    )


def precision(pooled: Pooled, baseline: Baseline) -> Shares:
    """Its reference is the lower of those at the usual class mix and at the windows' own."""
    true, rates = pooled.true_by_window + TINY, baseline.rates
    expected = pooled.sum(true @ rates) + TINY
    at_own_mix = pooled.sum(true) * rates.diagonal() / expected
    at_usual_mix = baseline.mix * rates.diagonal() / (baseline.mix @ rates + TINY)

    def uncertainty(images: Vector) -> Vector:
        """Of the rates that false answers come from, mostly, and of the class's own recall."""
        own = pooled.true / images
        everyone = pooled.sum(true * (true / images) @ rates) * pooled.windows
        others = everyone - pooled.sum(true**2) * pooled.windows / images * rates.diagonal()
        of_false = others.clip(0) / (expected * (1 - at_own_mix) + TINY)
        return np.asarray((at_own_mix * of_false + (1 - at_own_mix) * own) / expected)

    of_labels, of_baseline = map(uncertainty, (baseline.reference.labelled + 0.5, baseline.images))
    reference = np.minimum(at_own_mix, at_usual_mix)
    return _shares(pooled, pooled.predicted, reference, of_labels, of_baseline, baseline)


def _shares(
    pooled: Pooled,
    images: Vector,
    reference: Vector,
    of_labels: Vector,
    of_baseline: Vector,
    baseline: Baseline,
) -> Shares:
    value = np.where(images > 0, pooled.right / (images + TINY), np.nan)
    of_window = 1 / (images * pooled.independence + TINY)
    own = (OWN_ERROR * pooled.own_error / Z) ** 2
    half = Z * np.sqrt(of_window + of_labels + own)
    lower, upper = (share_of(angle(value) + each) for each in (-half, half))
    shortfall = (angle(reference) - angle(value)) / np.sqrt(of_window + of_baseline + own)
    return Shares(value, np.nan_to_num(lower), np.nan_to_num(upper, nan=1), reference, shortfall)
