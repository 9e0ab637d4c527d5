"""What the forward passes say about each image. Everything after them works on these arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
NO_CLASS = -1
"""The label of an image that belongs to none."""
NOT_FINITE = "the model returned NaN"


@dataclass(frozen=True)
class Signals:
    """The outputs of the forward passes, as arrays with one row an image."""

    hashes: NDArray[np.int64]
    logits: Floats
    view_logits: Floats
    features: Floats
    embeddings: Floats
    view_embeddings: Floats
    sketches: Floats
    """Tiny grey copies, to find near-identical frames."""
    witness: Floats
    """The witness's features. No columns when it was not run."""
    rotation_hits: Floats = field(default_factory=lambda: np.empty(0, np.float32))
    """1 for each of four turns that the rotation head named. No columns when it was not run."""

    def __post_init__(self) -> None:
        if self.rotation_hits.ndim == 1:
            object.__setattr__(self, "rotation_hits", np.empty((len(self), 0), np.float32))

    @property
    def predicted(self) -> NDArray[np.intp]:
        return np.asarray(self.logits.argmax(1))

    @property
    def finite(self) -> NDArray[np.bool_]:
        outputs = (self.logits, self.view_logits, self.embeddings, self.view_embeddings)
        sums = [each.sum(1) for each in (*outputs, self.features, self.witness)]
        return np.asarray(np.isfinite(sums).all(0))

    def __len__(self) -> int:
        return len(self.hashes)

    def take(self, rows: Sequence[int] | NDArray[np.intp]) -> "Signals":
        return Signals(**{name: array[rows] for name, array in vars(self).items()})

    def without_optional_passes(self) -> "Signals":
        return replace(self, witness=self.witness[:, :0], rotation_hits=self.rotation_hits[:, :0])

    @staticmethod
    def join(parts: Sequence["Signals"]) -> "Signals":
        return Signals(
            **{
                name: np.concatenate([vars(part)[name] for part in parts])
                for name in vars(parts[0])
            }
        )


@dataclass(frozen=True)
class Labelled:
    """The signals of some images, with their true labels."""

    signals: Signals
    labels: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def correct(self) -> NDArray[np.bool_]:
        return np.asarray(self.signals.predicted == self.labels)

    def take(self, rows: NDArray[np.intp]) -> "Labelled":
        return Labelled(self.signals.take(rows), self.labels[rows])

    @staticmethod
    def join(parts: Sequence["Labelled"]) -> "Labelled":
        signals = Signals.join([part.signals for part in parts])
        return Labelled(signals, np.concatenate([part.labels for part in parts]))
