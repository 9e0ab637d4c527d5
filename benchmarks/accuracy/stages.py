"""The slow stages of one suite. Each keeps its result in the work folder, so a run can resume."""

import hashlib
import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from PIL import Image

from benchmarks.accuracy.suites import MILD_SHIFTS, Run, Suite
from monitor.calibration.gathering import CalibrationSets, gather
from monitor.datasets.decoded import Dataset, load_dataset
from monitor.datasets.labelled import LabelledFiles, list_labelled
from monitor.inference.labelled_sets import score_rows
from monitor.inference.lanes import Lanes
from monitor.inference.runtime_choice import choose_runtime
from monitor.inference.signals import NO_CLASS, Labelled
from monitor.models.classifier import Classifier
from monitor.models.weights import weights_file
from monitor.models.witness import Witness
from monitor.sources.files import list_images
from monitor.training.train import train

Result = TypeVar("Result")
MAX_TEST, SMALL_SET = 5000, 600


@dataclass(frozen=True)
class Measurements:
    """The forward passes of a suite's test set, targets, mild shifts and images of no class."""

    test: Labelled
    targets: dict[str, Labelled]
    mild: dict[str, Labelled]
    classless: dict[str, Labelled]


class Stages:
    """Trains, calibrates and measures one suite, and keeps each result in the work folder."""

    def __init__(self, suite: Suite, data: Path, work: Path, device: torch.device) -> None:
        self._suite, self._data, self._work, self._device = suite, data, work, device

    @cached_property
    def classifier(self) -> Classifier:
        return self._kept(
            "classifier", lambda: train(self._source(), self._suite.recipe, self._device)[0]
        )

    def calibration_sets(self, run: Run) -> CalibrationSets:
        def make() -> CalibrationSets:
            labelled = self._load(self._source())
            if run.labelled_images:
                unseen_first = np.argsort(
                    np.isin(labelled.hashes, self.classifier.trained_on), stable=True
                )
                labelled = labelled.subset(np.sort(unseen_first[: run.labelled_images]))
            return gather(
                self.classifier,
                labelled,
                self._device,
                sets=run.sets,
                seed=run.seed,
                offline=run.offline,
            )

        return self._kept(f"{run.name}-{run.seed}", make)

    def measurements(self, witness: Witness) -> Measurements:
        identity = hashlib.sha256(weights_file(witness)).hexdigest()[:8]
        return self._kept(f"measurements-{identity}", lambda: self._measure(witness))

    def _measure(self, witness: Witness) -> Measurements:
        device, architecture = self._device, self.classifier.architecture
        lanes = Lanes(choose_runtime(self.classifier, witness, device))

        def score(data: Dataset, most: int | None = None) -> Labelled:
            return score_rows(lanes, data, np.arange(len(data))[:most])

        def labelled(name: str) -> Dataset:
            return self._load(list_labelled(self._data / name, architecture.classes))

        suite = self._suite
        test = labelled(suite.test) if suite.test else self._load(self._source(set_aside=True))
        sample = test.subset(np.arange(len(test))[:SMALL_SET])
        strangers = list_images([self._data / suite.others])
        others = self._load(LabelledFiles(self._data, strangers, [NO_CLASS] * len(strangers), []))
        nothing = replace(sample, labels=np.full(len(sample), NO_CLASS))
        random = np.random.default_rng(0)

        def levels(mean: float, spread: float) -> Callable[[Image.Image], Image.Image]:
            return lambda image: Image.fromarray(
                random.normal(mean, spread, (*image.size, 3)).clip(0, 255).astype(np.uint8)
            )

        return Measurements(
            score(test, MAX_TEST),
            {Path(name).name: score(labelled(name)) for name in suite.targets},
            {name: score(_changed(sample, shift)) for name, shift in MILD_SHIFTS.items()},
            {
                "blank": score(_changed(nothing, levels(20, 2)), 200),
                "noise": score(_changed(nothing, levels(128, 50)), 200),
                "other classes": score(others, SMALL_SET),
            },
        )

    def _source(self, *, set_aside: bool = False) -> LabelledFiles:
        files = list_labelled(self._data / self._suite.source)
        return files if self._suite.test else quarter_or_rest(files, quarter=set_aside)

    def _load(self, files: LabelledFiles) -> Dataset:
        return load_dataset(files, self.classifier.architecture.preprocessing)

    def _kept(self, name: str, make: Callable[[], Result]) -> Result:
        path = self._work / f"{self._suite.name}-{name}.pickle"
        if not path.exists():
            unfinished = path.with_suffix(".unfinished")
            unfinished.write_bytes(pickle.dumps(make()))
            unfinished.replace(path)
        result: Result = pickle.loads(path.read_bytes())
        return result


def quarter_or_rest(files: LabelledFiles, *, quarter: bool) -> LabelledFiles:
    """Every fourth image, or the others."""
    rows = [row for row in range(len(files.items)) if (row % 4 == 0) == quarter]
    return replace(
        files, items=[files.items[i] for i in rows], labels=[files.labels[i] for i in rows]
    )


def _changed(data: Dataset, change: Callable[[Image.Image], Image.Image]) -> Dataset:
    rows = np.arange(len(data))
    images = [change(Image.fromarray(pixels)).convert("RGB") for pixels in data.pixels(rows)]
    return replace(data, store=np.array(images), rows=rows)
