"""Draws the windows that estimators are judged on, and runs NannyML on them for comparison."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import softmax

from benchmarks.accuracy.stages import Measurements
from benchmarks.other_python import run_script
from monitor.datasets.decoded import Indices
from monitor.evaluation.assessment import Outcome
from monitor.inference.signals import Labelled

WINDOWS, SIZE, SMALL_SIZE, CONCENTRATION = 20, 500, 100, 0.3


@dataclass(frozen=True)
class Case:
    """A labelled set of images, and the windows drawn from it under one condition."""

    group: str
    name: str
    images: Labelled
    windows: list[Indices]


def cases(measured: Measurements, seed: int) -> Iterator[Case]:
    random = np.random.default_rng(seed)

    def plain(images: Labelled, size: int = SIZE, count: int = WINDOWS) -> list[Indices]:
        return [random.permutation(len(images))[:size] for _ in range(count)]

    def skewed(images: Labelled) -> list[Indices]:
        """Drawn with replacement only where a class has too few images to fill its share."""
        classes = [np.flatnonzero(images.labels == label) for label in np.unique(images.labels)]
        windows = []
        for shares in random.dirichlet([CONCENTRATION] * len(classes), WINDOWS):
            counts = zip(classes, random.multinomial(SIZE, shares), strict=True)
            windows.append(
                np.concatenate([np.resize(random.permutation(rows), n) for rows, n in counts])
            )
        return windows

    yield Case("unshifted", "test", measured.test, plain(measured.test))
    yield Case("unshifted, skewed", "test", measured.test, skewed(measured.test))
    for name, images in measured.targets.items():
        yield Case("targets", name, images, plain(images))
        yield Case("targets, windows of 100", name, images, plain(images, SMALL_SIZE))
        yield Case("targets, skewed", name, images, skewed(images))
    for group, sets in (("mild", measured.mild), ("no class", measured.classless)):
        for name, images in sets.items():
            yield Case(group, name, images, plain(images, count=1))


def nannyml_outcomes(python: Path, reference: Labelled, windows: list[Labelled]) -> list[Outcome]:
    """Runs NannyML's CBPE on the windows. It calibrates on the same held-out images as we do."""
    arrays = {
        "reference": softmax(reference.signals.logits, axis=1),
        "labels": reference.labels,
        "windows": np.stack([softmax(window.signals.logits, axis=1) for window in windows]),
    }
    estimates = run_script(python, Path(__file__).with_name("cbpe.py"), arrays)
    return [
        Outcome(float(window.correct.mean()), estimate, lower, upper, out_of_range=False)
        for window, (estimate, lower, upper) in zip(windows, estimates, strict=True)
    ]
