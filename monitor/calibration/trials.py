"""Labelled windows to fit on, drawn from the clean images and the shifted pools."""

from collections.abc import Iterator

import numpy as np

from monitor.calibration.gathering import CalibrationSets
from monitor.config.settings import MIN_IMAGES
from monitor.datasets.decoded import Indices
from monitor.estimators.base import Trial
from monitor.inference.signals import NO_CLASS, Labelled
from monitor.inference.top1 import Matcher

CLEAN_SHARE = 0.25
"""How many clean windows are drawn for each shifted pool. They are what production sees most."""
CLEAN_SIZE = 500


def draw_trials(
    sets: CalibrationSets, match: Matcher, random: np.random.Generator
) -> Iterator[Trial]:
    def trial(images: Labelled, families: tuple[str, ...] = (), *, skewed: bool = False) -> Trial:
        return Trial(match(images.signals), images.labels, families, skewed)

    clean = sets.clean
    for _ in range(max(20, round(CLEAN_SHARE * len(sets.pools)))):
        yield trial(clean.take(random.permutation(len(clean))[:CLEAN_SIZE]))
        yield trial(clean.take(_skewed_rows(clean, random)), skewed=True)
    for pool in sets.pools:
        shifted = pool.images
        yield trial(shifted, pool.families)
        if NO_CLASS not in shifted.labels:
            yield trial(shifted.take(_skewed_rows(shifted, random)), pool.families, skewed=True)
        count = round(len(shifted) * random.uniform(0.1, 0.8))
        unused = np.setdiff1d(np.arange(len(clean)), pool.rows[:count])
        parts = (
            shifted.take(np.arange(count)),
            clean.take(random.permutation(unused)[: len(shifted) - count]),
        )
        mixture = Labelled.join(parts)
        yield trial(mixture, pool.families)


def _skewed_rows(images: Labelled, random: np.random.Generator) -> Indices:
    """Draw rows with a skewed class mix, from a slight tilt to a single class."""
    weights = random.gamma(np.exp(random.uniform(np.log(0.05), 0)), size=images.labels.max() + 1)
    chances = weights[images.labels] / weights[images.labels].max()
    rows = np.argsort(random.random(len(images)) / (chances + 1e-12))
    return rows[: min(max(round(chances.sum()), MIN_IMAGES), CLEAN_SIZE)]
