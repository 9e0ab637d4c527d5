"""What the parts of the interfaces benchmark share: sizes, inputs, and the table of results."""

import gc
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from benchmarks.ceiling import timed
from benchmarks.scale import numbered, write_copies
from benchmarks.speed import our_top1
from monitor.bundle.bundle import load_bundle
from monitor.cli import ALLOCATIONS_A_COLLECTION
from monitor.config.settings import MIN_IMAGES, WindowSettings
from monitor.reporting.tables import table
from monitor.windows.scorer import Scorer

FULL_WINDOW = WindowSettings().size


class Figure(NamedTuple):
    """One row of the results: a measurement, its target, and whether that was met."""

    name: str
    target: str
    measured: str
    met: bool | None
    """None where there is no target."""


def as_table(figures: Iterable[Figure]) -> str:
    verdicts = {True: "met", False: "MISSED", None: ""}
    rows = [(each.name, each.target, each.measured, verdicts[each.met]) for each in figures]
    return table(("interface", "target", "measured", ""), rows)


@dataclass(frozen=True)
class Sizes:
    """How long and how large the runs are. Each field is a flag of the command."""

    seconds: float = 8.0
    streams: int = 200
    windows: int = 1_000_000
    files: int = 1_000_000
    whole_period: bool = False


@contextmanager
def as_the_command() -> Iterator[None]:
    """Sets the garbage collector as `monitor` does, for commands timed within this process."""
    before = gc.get_threshold()
    gc.set_threshold(ALLOCATIONS_A_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*before)


@dataclass
class Bench:
    """The scorer and the input folders that the parts share. Each is made on first use."""

    bundle: Path
    source: Path
    work: Path
    sizes: Sizes

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(load_bundle(self.bundle))

    @cached_property
    def sample(self) -> Path:
        """A folder of a few batches, to warm up on."""
        count = max(MIN_IMAGES, 8 * self.scorer.batch_size)
        return write_copies(numbered(self.source, count), self.work / "sample")

    @cached_property
    def count(self) -> int:
        """The number of images in a run: whole windows that take about `sizes.seconds` to score."""
        self.estimate_seconds(self.sample)
        rate = len(os.listdir(self.sample)) / self.estimate_seconds(self.sample)
        count = max(round(rate * self.sizes.seconds), MIN_IMAGES)
        return count if count < FULL_WINDOW else round(count / FULL_WINDOW) * FULL_WINDOW

    @property
    def window(self) -> int:
        return min(self.count, FULL_WINDOW)

    @cached_property
    def images(self) -> Path:
        """A folder that holds `count` images."""
        folder = write_copies(numbered(self.source, self.count), self.work / "images")
        # Flushed now, so that the first timed commits do not wait for these files to be written.
        os.sync()
        return folder

    @cached_property
    def paths(self) -> list[Path]:
        return sorted(self.images.iterdir())

    def estimate_seconds(self, folder: Path) -> float:
        with as_the_command():
            return timed(lambda: our_top1(self.scorer, folder, 2**62))

    def folder(self, name: str) -> Path:
        (path := self.work / name).mkdir(parents=True)
        return path

    def stage(self, count: int) -> Path:
        """Copies the first `count` images into a new folder.

        Hard links would be faster, but would change the ctime of files that were already read.
        """
        files = ((path.name, str(path)) for path in self.paths[:count])
        folder = write_copies(files, Path(tempfile.mkdtemp(dir=self.work), "images"))
        os.sync()
        return folder
