"""Labelled images, decoded once for training or calibration."""

import logging
import statistics
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from monitor.common.errors import MonitorError
from monitor.common.progress import progress_bar
from monitor.datasets.labelled import LabelledFiles
from monitor.imaging.decode import open_image
from monitor.imaging.loading import load_batches
from monitor.imaging.preprocessing import Pixels, Preprocessing
from monitor.imaging.seeding import Hashes
from monitor.sources.item import Item, UnreadableImage, printable

log = logging.getLogger(__name__)

MIN_SIZE, MAX_SIZE = 16, 224
MIN_HELD_OUT = 50
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Dataset:
    """Decoded, distinct, labelled images. They are sorted by hash, so their order is random."""

    labels: NDArray[np.int64]
    hashes: Hashes
    store: Pixels
    rows: Indices

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def size(self) -> int:
        return int(self.store.shape[1])

    def pixels(self, indices: Indices) -> Pixels:
        return np.asarray(self.store[self.rows[indices]])

    def subset(self, indices: Indices) -> "Dataset":
        return replace(
            self, labels=self.labels[indices], hashes=self.hashes[indices], rows=self.rows[indices]
        )

    def hold_out(self, share: float) -> tuple["Dataset", "Dataset"]:
        """Hold out `share` of each class. Return the rest, and then the held-out images."""
        held = np.zeros(len(self), bool)
        for label in np.unique(self.labels):
            members = np.flatnonzero(self.labels == label)
            held[members[: round(share * len(members))]] = True
        return self.subset(np.flatnonzero(~held)), self.subset(np.flatnonzero(held))


def load_dataset(files: LabelledFiles, preprocessing: Preprocessing) -> Dataset:
    """Decode labelled files into a temporary file, so that a data set may exceed memory."""
    readable: list[bool] = []
    hashes = []
    side = preprocessing.size
    with (
        tempfile.TemporaryFile() as file,
        progress_bar("Reading", len(files.items), "image", delay=1) as bar,
    ):
        for batch in load_batches(files.items, preprocessing, 64):
            for reading in batch.readings:
                readable.append(reading.error is None)
                if reading.error:
                    log.warning("Skipping %s: %s", printable(reading.item.key), reading.error)
            file.write(batch.pixels.tobytes())
            hashes.append(batch.hashes)
            bar.update(len(batch.readings))
        if not any(readable):
            raise MonitorError("none of the labelled images could be read")
        file.flush()
        store = np.memmap(file, np.uint8, "r", shape=(sum(readable), side, side, 3))
    # Duplicates are dropped: one on each side of a split would inflate the reference accuracy.
    distinct, rows = np.unique(np.concatenate(hashes), return_index=True)
    return Dataset(np.array(files.labels)[readable][rows], distinct, store, rows)


def typical_size(items: Sequence[Item]) -> int:
    """Return the median shorter side of a sample, within the sizes that the backbones take."""
    sides = []
    for item in items[:: max(1, len(items) // 100)]:
        with suppress(UnreadableImage):
            sides.append(min(open_image(item.read()).size))
    return min(max(statistics.median_low(sides or [MIN_SIZE]), MIN_SIZE), MAX_SIZE)
