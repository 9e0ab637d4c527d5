"""Streams of windows under the default rules: what fires, and whether the verdict holds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from alerts.rules import MOST_CLASSES_BY_DEFAULT
from benchmarks.accuracy.report import markdown
from benchmarks.field.images import SPARE
from benchmarks.field.judged import Judged, firing
from benchmarks.field.records import record_of
from benchmarks.field.runs import Run
from benchmarks.field.suites import LARGE_SOURCES
from benchmarks.field.windows import SIZE, SYNTHETIC, Case, cases
from monitor.calibration import smallest_drops
from monitor.estimators.classes.baseline import Baseline
from monitor.estimators.fused.mixer import Mixer
from monitor.inference.signals import Labelled

CLASSIFIERS = ("tuned-resnet", "frozen-transformer")
HEALTHY_WINDOWS, ORDERS, LEAD_IN, BAD_WINDOWS, DEFECTS_RISEN = 8, 8, 4, 4, 0.2
RULES = ("accuracy_drop", "recall_drop", "precision_drop", "unverified")


class Outcome(NamedTuple):
    """The rules that fired in one trial."""

    trial: str
    fired: set[str]


class Streams:
    """The trials of one run. Each begins with healthy windows, as a stream does."""

    def __init__(self, run: Run, mixer: Mixer, seed: int) -> None:
        self._run, self._mixer = run, mixer
        self._random = np.random.default_rng([seed, 1, *run.name.encode()])
        self._source = run.split("test")
        self._large = (run.model.images.suite.name, run.model.source) in LARGE_SOURCES
        if self._large:
            self._source = Labelled.join([self._source, run.scored(run.model.source + SPARE)])
        classes = run.opinions.classes
        self._mix = classes.mix.astype(float) if run.reference.mix is None else run.reference.mix
        self._baseline = Baseline.of(classes, self._mix)
        self._usual = _chances(self._source, self._mix)
        self._healthy = self._windows(
            self._source, self._usual, HEALTHY_WINDOWS * (6 if self._large else 1)
        )
        synthetic = (x for x in cases(run, seed) if x.condition == SYNTHETIC)
        estimates = [self._judged(x.images).estimate for x in synthetic]
        self._shift_error = median([x.own_error for x in estimates if x.changed] or [0])

    def outcomes(self) -> Iterator[Outcome]:
        # Windows from a small set all share its luck, and would count that as many false alarms.
        for _ in range(ORDERS if self._large else 0):
            fired = firing(self._healthy[at] for at in self._random.permutation(len(self._healthy)))
            for before, now in zip([set(), *fired], fired, strict=False):
                yield Outcome("a healthy window", now - before)
        if self._run.rare:
            yield from self._rare_class_trials()
        for name in self._run.targets:
            yield from self._drops_of_the_verdict(self._run.scored(name))

    def _rare_class_trials(self) -> Iterator[Outcome]:
        source = self._source
        risen = _chances(source, np.array([1 - DEFECTS_RISEN, DEFECTS_RISEN]))
        for _ in range(2):
            yield self._trial("the rare class rises to 20%", source, risen, BAD_WINDOWS)
        halved = self._baseline.rates.diagonal()[1] / 2
        seen = smallest_drops.recall_drops(self._baseline)[1] <= halved
        verdict = "which the verdict promised to catch" if seen else "which the verdict warned of"
        rare, missed = source.labels == 1, (source.labels == 1) & ~source.correct
        if missed.sum() >= 3 and (caught := self._usual * (rare & source.correct)).any():
            chances = self._usual - caught / 2 + missed * caught.sum() / 2 / missed.sum()
            for _ in range(3):
                yield self._trial(f"its recall halves, {verdict}", source, chances, BAD_WINDOWS)
        for target in map(self._run.scored, self._run.targets):
            shifted = target.take(np.flatnonzero(target.labels == 1))
            if len(shifted) and (blend := self._blend(shifted, halved, 1)):
                yield self._trial(
                    f"it alone shifts until it halves, {verdict}", *blend, BAD_WINDOWS
                )

    def _drops_of_the_verdict(self, target: Labelled) -> Iterator[Outcome]:
        drop = smallest_drops.accuracy_drop(self._baseline, self._shift_error)
        if blend := self._blend(target, drop, None):
            yield self._trial("a real shift costs the verdict's accuracy", *blend, 2)
        drops = smallest_drops.recall_drops(self._baseline)
        label = 1 if self._run.rare else int(self._random.integers(len(drops)))
        if blend := self._blend(target, drops[label], label):
            yield self._trial("a real shift costs the verdict's recall", *blend, BAD_WINDOWS)

    def _blend(
        self, target: Labelled, drop: float, label: int | None
    ) -> tuple[Labelled, NDArray[np.float64]] | None:
        """Mixes in as much of the target as lowers accuracy, or one class's recall, by `drop`.

        Classes that the target lacks stay as they are.
        """
        images = Labelled.join([self._source, target])
        kept = self._usual * ~np.isin(self._source.labels, target.labels)
        before = np.r_[self._usual, np.zeros(len(target))]
        after = np.r_[kept, _chances(target, self._mix)]
        counted = np.ones(len(images), bool) if label is None else images.labels == label
        old, new = (
            np.average(images.correct, weights=x * counted + 1e-12) for x in (before, after)
        )
        if not drop <= old - new:
            return None
        return images, before + (after - before) * drop / (old - new)

    def _trial(
        self, name: str, images: Labelled, chances: NDArray[np.float64], windows: int
    ) -> Outcome:
        first = [self._healthy[at] for at in self._random.permutation(len(self._healthy))[:LEAD_IN]]
        fired = firing([*first, *self._windows(images, chances, windows)])
        return Outcome(name, set(chain(*fired[LEAD_IN:])))

    def _windows(self, images: Labelled, chances: NDArray[np.float64], count: int) -> list[Judged]:
        draws = self._random.choice(len(images), (count, SIZE), p=chances / chances.sum())
        return [self._judged(images.take(rows)) for rows in draws]

    def _judged(self, images: Labelled) -> Judged:
        # The sets are small, so an image that is drawn twice stands for another one like it.
        evidence = replace(self._run.match(images.signals), frame_of=np.arange(len(images)))
        return Judged.by(self._mixer, record_of(self._run, Case("", "", images), evidence, {}))


def _chances(images: Labelled, mix: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns the chance to draw each image with, to get this class mix."""
    return np.take(mix / np.bincount(images.labels, minlength=len(mix)).clip(1), images.labels)


def is_tried(run: Run) -> bool:
    few = run.rare or len(run.model.images.classes) <= MOST_CLASSES_BY_DEFAULT
    return bool(few and run.model.kind.name in CLASSIFIERS and not run.known and not run.local)


def stream_report(outcomes: Sequence[Outcome]) -> str:
    trials = defaultdict(list)
    for trial, fired in sorted(outcomes, key=lambda each: each.trial):
        trials[trial].append(fired)
    rows = [
        [name, *map(str, (len(x), *(sum(r in one for one in x) for r in RULES), sum(map(bool, x))))]
        for name, x in trials.items()
    ]
    return markdown(("trial", "trials", *RULES, "any"), rows)
