"""SimCLR top-1: does an image pick its own view out of a group of views?"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from monitor.inference.repeats import (
    blank_length,
    effective_size,
    find_originals,
    is_static,
    repeat_distance,
    squared_distances,
)
from monitor.inference.signals import Signals

GROUP_SIZE = 64
# Images count as one frame only within this share of the repeat distance. The full distance just
# keeps them from being each other's negatives, which costs little if they are in fact unrelated;
# counting them as one frame widens the interval, so it needs a closer match.
SAME_FRAME = 0.6


@dataclass(frozen=True)
class Evidence:
    """All that an estimator is told about a window. Rows are in the order of `signals`."""

    signals: Signals
    hits: NDArray[np.bool_]
    """Whether each image picked its own view."""
    frame_of: NDArray[np.intp]
    """Numbers the distinct frames from 0; near-identical images share a number."""
    blank: NDArray[np.bool_]
    static: bool = False

    @property
    def distinct(self) -> int:
        return int(self.frame_of.max()) + 1

    @property
    def effective_size(self) -> float:
        return effective_size(self.frame_of)

    @property
    def top1(self) -> float:
        return float(self.hits.mean())

    @property
    def shows_nothing(self) -> bool:
        """Whether most of the images are blank frames, or static."""
        return self.static or bool(self.blank.mean() > 0.5)

    def take(self, rows: NDArray[np.intp]) -> "Evidence":
        _, frame_of = np.unique(self.frame_of[rows], return_inverse=True)
        return Evidence(self.signals.take(rows), self.hits[rows], frame_of, self.blank[rows])


@dataclass(frozen=True)
class Matcher:
    """Turns a window's signals into `Evidence`: top-1 hits, repeated frames and blank ones.

    These settings change top-1, so calibration chooses them and the bundle keeps them.
    """

    group_size: int
    repeat_distance: float
    blank_length: float
    negatives: Signals
    """Reference images, to make up the negatives of a window with few distinct frames."""

    @classmethod
    def of(cls, bank: Signals, clean: Signals, group_size: int = GROUP_SIZE) -> "Matcher":
        """Make a matcher with negatives from `bank`. A small bank lowers the group size."""
        size, sketches = min(group_size, len(bank)), clean.sketches
        negatives = bank.take(np.arange(size))
        return cls(size, repeat_distance(sketches), blank_length(sketches), negatives)

    def __call__(self, signals: Signals) -> Evidence:
        blank = np.linalg.norm(signals.sketches, axis=1) < self.blank_length
        signals = replace(signals, sketches=signals.sketches * ~blank[:, None])
        order = np.argsort(signals.hashes, kind="stable")
        original = find_originals(signals.sketches[order], SAME_FRAME * self.repeat_distance)
        firsts, frame_of = np.unique(original, return_inverse=True)
        frames = signals.take(order[firsts])
        hits = np.empty(len(signals), bool)
        for start in range(0, len(frames), self.group_size):
            members = np.flatnonzero(frame_of // self.group_size == start // self.group_size)
            hits[order[members]] = self._hits(
                signals.take(order[members]), frame_of[members] - start, self._group(frames, start)
            )
        static = is_static(signals.sketches, self.negatives.sketches)
        return Evidence(signals, hits, frame_of[np.argsort(order)], blank, static)

    def _group(self, frames: Signals, start: int) -> Signals:
        """Return the group from `start`, filled up from the first frames, then the negatives."""
        own = min(self.group_size, len(frames))
        group = frames.take((start + np.arange(own)) % len(frames))
        if own == self.group_size:
            return group
        borrowed = self.negatives.take(np.arange(self.group_size - own))
        # The negatives have columns from every pass, and a window may not, so those are dropped.
        return Signals.join([each.without_optional_passes() for each in (group, borrowed)])

    def _hits(self, images: Signals, column: NDArray[np.intp], group: Signals) -> NDArray[np.bool_]:
        similarity = (
            torch.from_numpy(images.embeddings) @ torch.from_numpy(group.view_embeddings).T
        ).numpy()
        repeats = squared_distances(images.sketches, group.sketches) < self.repeat_distance**2
        repeats[np.arange(len(images)), column] = True
        similarity[repeats] = -np.inf
        own = np.einsum("ij,ij->i", images.embeddings, images.view_embeddings)
        # A model whose output has collapsed ties everywhere. Rounding must not make that a hit.
        return np.asarray(own > similarity.max(1) + 1e-5)
