"""Draws a run's windows under each condition."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from benchmarks.field.images import STRANGERS_SET
from benchmarks.field.runs import Run
from benchmarks.field.suites import RARE_SHARE
from monitor.imaging.foreign import FOREIGN
from monitor.inference.signals import NO_CLASS, Labelled

SIZE, SMALL_SIZE, CONCENTRATION = 500, 100, 0.3
REPEATS = 4

UNSHIFTED, UNSHIFTED_SKEWED = "unshifted", "unshifted, skewed"
TARGET, SKEWED, MIXED, SMALL = "target", "target, skewed", "two domains", "target, 100 images"
EASY = "target, clearest images, skewed"
WITHHELD, STRANGERS = "a third withheld classes", "a third strangers"
RARE, RARE_UNSHIFTED = "target, one class rare", "unshifted, one class rare"
RARE_ALONE = "only the rare class shifted"
SYNTHETIC, NONE = "synthetic shift", "no class"


@dataclass(frozen=True)
class Case:
    """One window, and what it was drawn from."""

    condition: str
    data: str
    images: Labelled


def cases(run: Run, seed: int) -> Iterator[Case]:
    random = np.random.default_rng([seed, *run.name.encode()])

    def some(images: Labelled, count: int = SIZE) -> Labelled:
        return images.take(random.permutation(len(images))[:count])

    def skewed(images: Labelled, size: int = SIZE) -> Labelled:
        """Repeats images only where a class has too few to fill its share."""
        classes = [np.flatnonzero(images.labels == label) for label in np.unique(images.labels)]
        counts = random.multinomial(size, random.dirichlet([CONCENTRATION] * len(classes)))
        pairs = zip(classes, counts, strict=True)
        return images.take(np.concatenate([np.resize(random.permutation(x), n) for x, n in pairs]))

    def blend(first: Labelled, second: Labelled, share: float) -> Labelled:
        size = min(SIZE, len(first) / (1 - share), len(second) / share)
        parts = [some(first, round(size * (1 - share))), some(second, round(size * share))]
        return Labelled.join(parts)

    test = run.split("test")
    if run.known:
        known, withheld = (
            test.take(np.flatnonzero(rows))
            for rows in (test.labels != NO_CLASS, test.labels == NO_CLASS)
        )
        for _ in range(REPEATS):
            yield Case(WITHHELD, "test", blend(known, withheld, 1 / 3))
        return
    if run.rare:
        yield from _rare_cases(run, test, random)
        return
    strangers = run.scored(STRANGERS_SET)
    yield Case(NONE, STRANGERS_SET, strangers)
    for _ in range(2):
        yield Case(UNSHIFTED, "test", some(test))
        yield Case(STRANGERS, "test", blend(test, strangers, 1 / 3))
    for _ in range(REPEATS):
        yield Case(UNSHIFTED_SKEWED, "test", skewed(test))
    for name in run.targets:
        target = run.scored(name)
        yield Case(SMALL, name, some(target, SMALL_SIZE))
        for _ in range(2):
            yield Case(TARGET, name, some(target))
            yield Case(SKEWED, name, skewed(target))
            yield Case(MIXED, name, blend(test, target, random.uniform(0.1, 0.8)))
    for pool in run.calibration_sets.pools:
        yield Case(
            NONE if pool.families[0] in FOREIGN else SYNTHETIC, pool.families[0], pool.images
        )
    # Few of the real pairs are a new domain on which the classifier still does well.
    for name in run.targets:
        target = run.scored(name)
        confidence = softmax(target.signals.logits, axis=1).max(1)
        clearest = target.take(np.argsort(-confidence)[: len(target) // 3])
        yield Case(EASY, name, skewed(clearest, len(clearest)))


def _rare_cases(run: Run, test: Labelled, random: np.random.Generator) -> Iterator[Case]:
    def window(common: Labelled, rare: Labelled, share: float = RARE_SHARE) -> Labelled:
        """It is smaller than `SIZE` where a set has too few images."""
        first, second = (np.flatnonzero(x.labels == at) for at, x in enumerate((common, rare)))
        size = min(SIZE, len(first) / (1 - share), len(second) / share)
        parts = [
            common.take(random.permutation(first)[: round(size * (1 - share))]),
            rare.take(random.permutation(second)[: round(size * share)]),
        ]
        return Labelled.join(parts)

    for _ in range(2):
        yield Case(RARE_UNSHIFTED, "test", window(test, test))
    yield Case(UNSHIFTED_SKEWED, "test", window(test, test, random.uniform(0.1, 0.3)))
    for name in run.targets:
        target = run.scored(name)
        if np.sum(target.labels == 1) >= RARE_SHARE * SIZE:
            yield Case(RARE, name, window(target, target))
            yield Case(RARE_ALONE, name, window(test, target))
            yield Case(SKEWED, name, window(target, target, random.uniform(0.1, 0.4)))
    for pool in run.calibration_sets.pools[: -len(FOREIGN) : 4]:
        yield Case(SYNTHETIC, pool.families[0], pool.images)
