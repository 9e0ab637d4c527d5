"""Compares every estimator with the true accuracy, on labelled windows."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from monitor.calibration.plots import Points
from monitor.calibration.result import Calibration
from monitor.common.errors import MonitorError
from monitor.common.progress import progress_bar
from monitor.config.settings import MIN_IMAGES
from monitor.datasets.decoded import Indices
from monitor.datasets.labelled import LabelledFiles
from monitor.inference.signals import Labelled
from monitor.windows.scorer import Scorer
from monitor.windows.window import Measured, Window


@dataclass(frozen=True)
class Outcome:
    """One estimator's result on one window, beside the true accuracy."""

    truth: float
    estimate: float
    lower: float
    upper: float
    out_of_range: bool


@dataclass(frozen=True)
class Quality:
    """One estimator's errors and interval coverage over many windows."""

    estimate: float
    bias: float
    mae: float
    rmse: float
    coverage: float
    """The share of windows whose interval held the truth."""
    half_width: float
    """The median half-width of the intervals."""

    @staticmethod
    def of(outcomes: Sequence[Outcome]) -> "Quality":
        errors = np.array([each.estimate - each.truth for each in outcomes])
        return Quality(
            estimate=float(np.mean([each.estimate for each in outcomes])),
            bias=float(errors.mean()),
            mae=float(abs(errors).mean()),
            rmse=float(np.sqrt(np.mean(errors**2))),
            coverage=float(np.mean([each.lower <= each.truth <= each.upper for each in outcomes])),
            half_width=float(np.median([each.upper - each.lower for each in outcomes]) / 2),
        )


def score_labelled(scorer: Scorer, files: LabelledFiles) -> tuple[list[Measured], Labelled]:
    """Measure labelled files, leaving out those that cannot be read. Both results share rows."""
    window, labels = Window(), []
    with progress_bar("Scoring", len(files.items), "image", delay=2) as bar:
        for image, label in zip(scorer.measure(files.items), files.labels, strict=True):
            window.add(image)
            labels += [] if image.reading.error else [label]
            bar.update()
    if len(labels) < MIN_IMAGES:
        raise MonitorError(
            f"{files.root} has {len(labels)} readable images; an estimate needs {MIN_IMAGES}"
        )
    return window.scored, Labelled(window.signals(), np.array(labels))


def shuffled_windows(images: Labelled, size: int) -> list[Indices]:
    """Shuffle the rows into whole windows of `size`, or one short window if there are too few."""
    order = np.argsort(images.signals.hashes, stable=True)
    # Shuffled again, because hash order would put copies of one image in the same window.
    order = np.random.default_rng(0).permutation(order)
    return [order[start : start + size] for start in range(0, max(len(order) - size, 0) + 1, size)]


def assess(
    calibration: Calibration,
    images: Labelled,
    windows: Iterable[Indices],
    names: Collection[str] | None = None,
) -> dict[str, list[Outcome]]:
    """Return the outcomes on each window, by estimator: those in `names`, or all."""
    chosen = [fit for fit in calibration.summary.estimators if not names or fit.name in names]
    outcomes: dict[str, list[Outcome]] = {fit.name: [] for fit in chosen}
    for window in map(images.take, windows):
        evidence, truth = calibration.matcher(window.signals), float(window.correct.mean())
        for fit in chosen:
            each = fit(evidence)
            outcomes[fit.name].append(
                Outcome(truth, each.accuracy, each.lower, each.upper, each.out_of_range)
            )
    return outcomes


def points(outcomes: Sequence[Outcome]) -> Points:
    return Points([each.truth for each in outcomes], [each.estimate for each in outcomes])
