"""What the forward passes say about each image. Everything after them works on these arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Signals:
    """One row an image."""

    hashes: NDArray[np.int64]
    predicted: NDArray[np.int64]
    confidence: Floats
    embeddings: Floats
    view_embeddings: Floats
    sketches: Floats
    """Tiny grey copies, to find near-identical frames."""

    def __len__(self) -> int:
        return len(self.hashes)

    def take(self, rows: Sequence[int] | NDArray[np.intp]) -> "Signals":
        return Signals(**{name: array[rows] for name, array in vars(self).items()})

    @staticmethod
    def join(parts: Sequence["Signals"]) -> "Signals":
        return Signals(
            **{
                name: np.concatenate([vars(part)[name] for part in parts])
                for name in vars(parts[0])
            }
        )
