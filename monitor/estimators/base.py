"""What an estimator is: fitted on labelled windows, it predicts an unlabelled one's accuracy."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from monitor.scoring.top1 import Evidence


@dataclass(frozen=True)
class Trial:
    """A window whose labels are known."""

    evidence: Evidence
    labels: NDArray[np.int64]
    families: tuple[str, ...] = ()
    """The shifts that made it, the main one first. Empty for clean images."""

    @property
    def correct(self) -> NDArray[np.bool_]:
        return np.asarray(self.evidence.signals.predicted == self.labels)

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean())


@dataclass(frozen=True)
class Prediction:
    accuracy: float
    variance: float
    """Of the error, from the window being a finite sample. The estimator's own error is apart."""
    in_range: bool = True


class Estimator(BaseModel):
    """Its fields are its fitted coefficients, and go into the bundle's manifest as they are."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: ClassVar[str]

    @classmethod
    @abstractmethod
    def fit(cls, trials: Sequence[Trial]) -> Self: ...

    @abstractmethod
    def predict(self, evidence: Evidence) -> Prediction: ...


def proportion_variance(share: float, size: float) -> float:
    """Binomial, pulled towards a half, so that a few images that all agree prove little."""
    smoothed = (share * size + 1) / (size + 2)
    return smoothed * (1 - smoothed) / size
