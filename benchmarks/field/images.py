"""The benchmark's images, decoded once, and the cache that keeps every slow result."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from filelock import FileLock

from benchmarks.field.suites import MAX_SOURCE, MAX_SPARE, MAX_TARGET, MAX_TRAINING, Suite, splits
from monitor.calibration.presets import Preset, Shift
from monitor.datasets.decoded import Dataset, load_dataset
from monitor.datasets.labelled import LabelledFiles, list_labelled
from monitor.imaging.foreign import FOREIGN
from monitor.imaging.ops import to_images, to_pixels
from monitor.imaging.preprocessing import Preprocessing
from monitor.imaging.seeding import content_hashes
from monitor.imaging.shifts import FAMILIES
from monitor.inference.signals import NO_CLASS

Result = TypeVar("Result")
CPU = torch.device("cpu")
POOL_SIZE, STRANGERS = 56, 170
STRANGERS_SET, SYNTHETIC, SPARE = "strangers", "-synthetic", "-spare"


def synthetic_shifts() -> list[Shift]:
    """One for each family, from faint to severe, as calibration draws them."""
    return Preset().draw(len(FAMILIES), np.random.default_rng(0), compound=False)


@dataclass(frozen=True)
class Images:
    """One suite's sets of images by name: its parts, its strangers, and `PART-synthetic`.

    `PART-spare` is more of a large part's images, which only the strong classifier has seen.
    """

    suite: Suite
    data: Path
    work: Path

    def kept(self, name: str, make: Callable[[], Result]) -> Result:
        """Makes a result once, even if several processes ask for it."""
        path = self.work / f"{self.suite.name}-{name}.pickle"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                path.with_suffix(".unfinished").write_bytes(pickle.dumps(make()))
                path.with_suffix(".unfinished").replace(path)
        result: Result = pickle.loads(path.read_bytes())
        return result

    @property
    def classes(self) -> list[str]:
        if self.suite.members:
            return list(self.suite.members[self.suite.parts[0]])
        first = self.data / self.suite.folder / self.suite.parts[0]
        return sorted(path.name for path in first.iterdir())

    def __getitem__(self, name: str) -> Dataset:
        return self.kept(f"images-{name}", lambda: self._make(name))

    def split(self, source: str, name: str) -> Dataset:
        part = self[source]
        return part.subset(np.arange(len(part))[splits(len(part))[name]])

    def all_for_training(self, source: str) -> Dataset:
        """Returns the training split, and the source's images past `MAX_SOURCE` too."""
        data = self._load(self._files(source), MAX_TRAINING)
        return data.subset(np.arange(splits(len(self[source]))["training"].start, len(data)))

    def _make(self, name: str) -> Dataset:
        if name.endswith(SYNTHETIC):
            return _synthetic(self.split(name.removesuffix(SYNTHETIC), "test"))
        if name.endswith(SPARE):
            data = self._load(self._files(name.removesuffix(SPARE)), MAX_SOURCE + MAX_SPARE)
            return data.subset(np.arange(MAX_SOURCE, len(data)))
        if name == STRANGERS_SET:
            strangers = self._load(list_labelled(self.data / self.suite.strangers), STRANGERS)
            return replace(strangers, labels=np.full(len(strangers), NO_CLASS))
        most = MAX_SOURCE if name in self.suite.sources else MAX_TARGET
        return self._load(self._files(name), most)

    def _files(self, part: str) -> LabelledFiles:
        if not self.suite.members:
            return list_labelled(self.data / self.suite.folder / part, self.classes)
        files = list_labelled(self.data / self.suite.folder)
        label_of = {
            files.classes.index(kind): label
            for label, kinds in enumerate(self.suite.members[part].values())
            for kind in kinds
        }
        rows = [row for row, kind in enumerate(files.labels) if kind in label_of]
        items, labels = [files.items[i] for i in rows], [label_of[files.labels[i]] for i in rows]
        return replace(files, classes=self.classes, items=items, labels=labels)

    def _load(self, files: LabelledFiles, most: int) -> Dataset:
        rows = np.random.default_rng(0).permutation(len(files.items))[:most]
        items, labels = [files.items[i] for i in rows], [files.labels[i] for i in rows]
        data = load_dataset(
            replace(files, items=items, labels=labels), Preprocessing(size=self.suite.size)
        )
        everything = np.arange(len(data))
        return replace(data, store=data.pixels(everything), rows=everything)


def _synthetic(test: Dataset) -> Dataset:
    """Returns `POOL_SIZE` images under each synthetic shift, then of each kind of no class."""
    torch.manual_seed(0)
    random, pixels, labels = np.random.default_rng(0), [], []
    for change in (*(shift.apply for shift in synthetic_shifts()), *FOREIGN.values()):
        rows = random.choice(len(test), POOL_SIZE, replace=False)
        pixels.append(to_pixels(change(to_images(test.pixels(rows), CPU))))
        foreign = change in FOREIGN.values()
        labels.append(np.full(POOL_SIZE, NO_CLASS) if foreign else test.labels[rows])
    store = np.concatenate(pixels)
    return Dataset(np.concatenate(labels), content_hashes(store), store, np.arange(len(store)))
