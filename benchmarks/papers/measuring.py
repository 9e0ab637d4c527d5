"""Makes one run: trains, scores the synthetic sets and the targets, and fits the estimators."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.accuracy.stages import quarter_or_rest
from benchmarks.papers.records import PAPERS, WIDE, Point, Record
from benchmarks.papers.runs import BACKGROUNDS, GROUP_SIZES, TABLE_1_MODELS, UNSEEN, Run
from monitor.calibration.calibrate import calibrate
from monitor.calibration.gathering import gather
from monitor.calibration.presets import DIGITS, Preset, Shift
from monitor.datasets.decoded import Dataset, load_dataset
from monitor.datasets.labelled import LabelledFiles, list_labelled
from monitor.datasets.public.catalogue import folder_of
from monitor.estimators.base import Estimator, Reference, Trial
from monitor.estimators.registry import ESTIMATORS
from monitor.evaluation.assessment import assess
from monitor.imaging.preprocessing import Preprocessing
from monitor.imaging.shifts import apply_shifts
from monitor.inference.labelled_sets import score_rows
from monitor.inference.lanes import Lanes
from monitor.inference.runtime_choice import choose_runtime
from monitor.inference.signals import Labelled
from monitor.inference.top1 import Matcher
from monitor.models.classifier import Classifier
from monitor.sources.files import list_images
from monitor.training.train import train

SETS, SET_SIZE, CLEAN_SIZE = 200, 1000, 5000
UNSEEN_SETS, MAX_UNSEEN_STRENGTH = 20, 0.5
ESTIMATORS_OF = {
    "none": ("confidence", "entropy", "frechet"),
    "rotation": ("rotation",),
    "simclr": ("contrastive",),
}


class Bench:
    """Makes runs on one device, and keeps the data sets that it has decoded for later runs."""

    def __init__(self, data: Path, device: torch.device, sets: int = SETS) -> None:
        self._data, self._device, self._sets = data, device, sets
        self._listed: dict[str, LabelledFiles] = {}
        self._decoded: dict[tuple[object, ...], Dataset] = {}

    def measure(self, run: Run) -> Record:
        setup, device, started = run.setup, self._device, time.monotonic()
        source = self._files(setup.source)
        if setup.test:
            test_files = self._files(setup.test)
        else:
            test_files, source = (quarter_or_rest(source, quarter=each) for each in (True, False))
        classifier, labelled = train(source, run.recipe, device, load=self._load)
        architecture = classifier.architecture
        test, *targets = (
            self._load(files.matched_to(architecture.classes), architecture.preprocessing)
            for files in (test_files, *map(self._files, setup.targets))
        )
        score = partial(_score, Lanes(choose_runtime(classifier, None, device)))
        clean = score(test, CLEAN_SIZE)
        widest = Matcher.of(clean.signals, clean.signals, max(GROUP_SIZES))
        match = Matcher.of(clean.signals, clean.signals)

        sets: dict[str, list[Point]] = {}
        trials = [Trial(match(clean.signals), clean.labels)]
        torch.manual_seed(0)
        for recipe, shift in self._shifts(run):
            images = score(test, SET_SIZE, shift)
            trial = Trial(match(images.signals), images.labels, shift.families)
            point = _point(trial, amounts=dict(shift.amounts))
            if recipe == PAPERS and not run.changes:
                point.by_group_size = _by_group_size(images, widest)
            if recipe == PAPERS and run.in_table_1:
                trials.append(trial)
            sets.setdefault(recipe, []).append(point)

        estimators = _fitted(run, Reference(clean, clean), trials) if run.in_table_1 else []
        points = []
        for images in map(score, targets):
            trial = Trial(match(images.signals), images.labels)
            estimates = {each.name: _figure(each, trial) for each in estimators}
            points.append(_point(trial, estimates=estimates))
            if not run.changes:
                points[-1].by_group_size = _by_group_size(images, widest)
        if run.in_table_1 and not run.changes:
            for point, estimates in zip(
                points, self._by_default(classifier, labelled, targets), strict=True
            ):
                point.estimates |= estimates
        return Record(
            device=torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            seconds=time.monotonic() - started,
            clean=_point(trials[0]),
            sets=sets,
            targets={
                Path(name).name: each for name, each in zip(setup.targets, points, strict=True)
            },
        )

    def _shifts(self, run: Run) -> Iterator[tuple[str, Shift]]:
        """Yields each shift with its recipe's name. They are the same for every run of a setup."""
        random, name = np.random.default_rng(0), run.setup.shifts
        papers = Preset(name, list_images([self._data / BACKGROUNDS]) if name == DIGITS else ())
        for recipe, preset in ((PAPERS, papers), (WIDE, Preset())):
            yield from ((recipe, each) for each in preset.draw(self._sets, random, compound=False))
        for recipe, families in UNSEEN.items() if run.changes in TABLE_1_MODELS else ():
            for _ in range(UNSEEN_SETS):
                amounts = {each: random.uniform(0, MAX_UNSEEN_STRENGTH) for each in families}
                yield recipe, Shift(partial(apply_shifts, strengths=amounts), amounts, families)

    def _by_default(
        self, classifier: Classifier, labelled: Dataset, targets: list[Dataset]
    ) -> Iterator[dict[str, float]]:
        """What the bundle from `monitor train` says of each whole target."""
        calibration_sets = gather(classifier, labelled, self._device)
        calibration = calibrate(calibration_sets)
        lanes = Lanes(choose_runtime(classifier, calibration_sets.witness, self._device))
        for target in targets:
            outcomes = assess(calibration, _score(lanes, target), [np.arange(len(target))])
            yield {f"{name}, {WIDE}": each.estimate for name, (each,) in outcomes.items()}

    def _files(self, name: str) -> LabelledFiles:
        if name not in self._listed:
            named = ":" in name
            folder = folder_of(Path(name), self._data, None) if named else self._data / name
            self._listed[name] = list_labelled(folder)
        return self._listed[name]

    def _load(self, files: LabelledFiles, preprocessing: Preprocessing) -> Dataset:
        key = (files.root, len(files.items), *files.classes, preprocessing)
        if key not in self._decoded:
            self._decoded[key] = load_dataset(files, preprocessing)
        return self._decoded[key]


def _score(
    lanes: Lanes, data: Dataset, most: int | None = None, shift: Shift | None = None
) -> Labelled:
    return score_rows(lanes, data, np.arange(len(data))[:most], shift.apply if shift else None)


def _point(trial: Trial, **more: dict[str, float]) -> Point:
    turns = trial.evidence.signals.rotation_hits
    score = float(turns.mean()) if turns.size else trial.evidence.top1
    return Point.model_validate({"accuracy": trial.accuracy, "score": score, **more})


def _by_group_size(images: Labelled, match: Matcher) -> dict[int, float]:
    sizes = [size for size in GROUP_SIZES if size <= len(match.negatives)]
    return {size: replace(match, group_size=size)(images.signals).top1 for size in sizes}


def _fitted(run: Run, reference: Reference, trials: list[Trial]) -> list[Estimator]:
    prepared = [ESTIMATORS[name].prepare(reference) for name in ESTIMATORS_OF[run.recipe.task]]
    return [
        each.fitted([each.describe(one.evidence) for one in trials], trials) for each in prepared
    ]


def _figure(estimator: Estimator, trial: Trial) -> float:
    """The raw estimate. The product caps one that is out of range, but the papers do not."""
    return estimator(trial.evidence).accuracy
