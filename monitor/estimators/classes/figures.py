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

POSTERIOR_NOISE = 0.72
"""A sum of probabilities varies this much, where a count of labels would vary by 1."""
RECALL_ERROR, PRECISION_ERROR = 1.15, 1.8
"""Factors of `own_variance`. These three were fitted on the field benchmark."""
TINY = 1e-6


class Shares(NamedTuple):
    """One figure of every class. It is NaN for a class that has no images to be a share of."""

    value: Vector
    lower: Vector
    upper: Vector
    reference: Vector
    shortfall: Vector
    """Standard errors by which the value is under the reference."""


class _Sample(NamedTuple):
    """The images that one figure is a share of, and what they should give."""

    images: Vector
    reference: Vector
    of_labels: Vector
    """The variance from the labelled images being a sample."""
    of_baseline: Vector
    """The same with the stream's healthy windows added."""


def angle(share: Vector) -> Vector:
    return np.asarray(2 * np.arcsin(np.sqrt(share.clip(0, 1))))


def share_of(angles: Vector) -> Vector:
    return np.asarray(np.sin(angles.clip(0, np.pi) / 2) ** 2)


def own_variance(factor: float, own_error: Vector | float, shares: Vector) -> Vector:
    """A class's own error in changed images, from the accuracy's. A rare class's is larger."""
    return np.asarray((factor / Z) ** 2 * own_error * (len(shares) * shares + 0.01) ** -0.4)


def confirmed(recent: Shares, longer: Shares) -> Shares:
    """Lets a longer span's evidence count, as far as the recent one still bears it out."""
    lasting = np.minimum(longer.shortfall, 2 * recent.shortfall)
    return recent._replace(shortfall=np.maximum(recent.shortfall, lasting))


def recall(pooled: Pooled, baseline: Baseline) -> Shares:
    variances = 1 / (baseline.reference.images + 0.5), 1 / baseline.images
    return _shares(
        pooled, _Sample(pooled.true, baseline.rates.diagonal(), *variances), RECALL_ERROR
    )


def precision(pooled: Pooled, baseline: Baseline) -> Shares:
    """Its reference is the lower of those at the usual class mix and at the windows' own."""
    rates, recalls = baseline.rates, baseline.rates.diagonal()
    true = pooled.true_by_window + TINY
    expected = pooled.sum(true @ rates) + TINY
    at_own_mix = pooled.sum(true) * recalls / expected
    at_usual_mix = baseline.mix * recalls / (baseline.mix @ rates + TINY)

    def variance(known: Vector) -> Vector:
        """Precision rests mostly on the other classes' rates, each from `known` images."""
        load = pooled.windows * pooled.sum((true**2 / known) @ rates - true**2 / known * recalls)
        # Where no false answer is expected, the other classes count as known as well as this one.
        false = expected * (1 - at_own_mix)
        of_false = (load.clip(0) + 0.01 * pooled.true / known) / (false + 0.01)
        return np.asarray(
            (at_own_mix * of_false + (1 - at_own_mix) * pooled.true / known) / expected
        )

    variances = map(variance, (baseline.reference.images + 0.5, baseline.images))
    sample = _Sample(pooled.predicted, np.minimum(at_own_mix, at_usual_mix), *variances)
    return _shares(pooled, sample, PRECISION_ERROR)


def _shares(pooled: Pooled, sample: _Sample, error_factor: float) -> Shares:
    images = sample.images
    value = np.where(images > 0, pooled.right / (images + TINY), np.nan)
    of_window = POSTERIOR_NOISE / (images * pooled.independence + TINY)
    own = own_variance(error_factor, pooled.own_error, images / pooled.all_images)
    half = Z * np.sqrt(of_window + sample.of_labels + own)
    lower, upper = (share_of(angle(value) + each) for each in (-half, half))
    spread = np.sqrt(of_window + POSTERIOR_NOISE * sample.of_baseline + own)
    shortfall = (angle(sample.reference) - angle(value)) / spread
    return Shares(
        value, np.nan_to_num(lower), np.nan_to_num(upper, nan=1), sample.reference, shortfall
    )
