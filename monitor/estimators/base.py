"""The base class of estimators, and the types that they take and return.

`prepare` takes what it needs from reference images. `describe` reduces a window to an array, and is
where the work is. `fitted` learns from the descriptions of labelled windows, and `predict` turns
a description into an accuracy.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, GetPydanticSchema
from pydantic_core import core_schema

from monitor.estimators.posterior import Posterior
from monitor.imaging.foreign import FOREIGN
from monitor.inference.signals import Labelled
from monitor.inference.top1 import Evidence

Array = Annotated[
    NDArray[Any], GetPydanticSchema(lambda *_: core_schema.is_instance_schema(np.ndarray))
]


@dataclass(frozen=True)
class Reference:
    """The unshifted labelled images that an estimator is prepared from."""

    bank: Labelled
    """Images that taught the witness, and perhaps the classifier."""
    clean: Labelled
    """Unshifted images that neither has seen."""
    classifier_saw_bank: bool = True
    witness_saw_bank: bool = True
    """Whether its network was trained on them. A pretrained encoder was not."""
    top1: float = 1
    """SimCLR top-1 on the clean images."""
    mix: Array | None = None
    """Production's class shares, if the user gave them."""

    @cached_property
    def known(self) -> Labelled:
        """All the images that the classifier has not seen."""
        return self.clean if self.classifier_saw_bank else Labelled.join([self.clean, self.bank])

    @property
    def accuracy(self) -> float:
        """The classifier's accuracy on all the images that it has not seen.

        It is in the class mix of the clean images, since the bank has been balanced.
        """
        labels = self.known.labels
        right = np.bincount(labels, self.known.correct)
        return float((right / np.bincount(labels).clip(1))[self.clean.labels].mean())

    def unseen_and_seen(self) -> tuple[Labelled, Labelled]:
        """Splits all the images by whether either network was trained on them."""
        if self.classifier_saw_bank or self.witness_saw_bank:
            return self.clean, self.bank
        # Bank images join in the clean images' mix, as far as each class has enough.
        wanted = np.bincount(self.clean.labels, minlength=self.bank.labels.max() + 1) + 1
        joins = np.zeros(len(self.bank), bool)
        for label in np.unique(self.bank.labels):
            joins[np.flatnonzero(self.bank.labels == label)[: 2 * wanted[label]]] = True
        unseen = Labelled.join([self.clean, self.bank.take(np.flatnonzero(joins))])
        return unseen, self.bank.take(np.flatnonzero(~joins))


@dataclass(frozen=True)
class Trial:
    """A window whose labels are known."""

    evidence: Evidence
    labels: NDArray[np.int64]
    families: tuple[str, ...] = ()
    """The shifts that made it, the main one first. Empty for clean images."""
    skewed: bool = False
    """Whether its class mix was changed."""

    @property
    def correct(self) -> NDArray[np.bool_]:
        return np.asarray(self.evidence.signals.predicted == self.labels)

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean())

    @property
    def foreign(self) -> bool:
        """Whether it has images of no class."""
        return any(family in FOREIGN for family in self.families)


class Strangeness(NamedTuple):
    """How unlike the labelled images a window is. See the same fields of `WindowResult`."""

    distance: float
    unfamiliar_share: float


@dataclass(frozen=True)
class Prediction:
    """An estimator's answer for one window, before an interval is put around it."""

    accuracy: float
    variance: float
    """The error's variance from the window being a finite sample, without the estimator's own."""
    in_range: bool = True
    posterior: Posterior | None = None
    doubt: float = 1
    """Proportional to the estimator's own error, where it can tell one window from another."""
    changed: bool = False
    """Whether the window can be told from the labelled images, in whatever class mix."""
    strangeness: Strangeness | None = None


class Estimator(BaseModel):
    """A method of estimating a window's accuracy without labels.

    Its fields are all that it has learned, and go into the bundle.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: ClassVar[str]
    needs_witness: ClassVar[bool] = False
    needs_rotations: ClassVar[bool] = False
    gives_posterior: ClassVar[bool] = False
    knows_its_error: ClassVar[bool] = False
    """Whether its `doubt` is a 90% half-width already, and its `variance` counts the labels too."""

    @classmethod
    @abstractmethod
    def prepare(cls, reference: Reference) -> Self: ...

    @abstractmethod
    def describe(self, evidence: Evidence) -> Array: ...

    def fitted(self, descriptions: Sequence[Array], trials: Sequence[Trial]) -> Self:
        return self

    def predict(self, description: Array, evidence: Evidence) -> Prediction:
        """Turn a description into a prediction. By default, it is the accuracy itself."""
        return sampled(float(description), evidence)

    def __call__(self, evidence: Evidence) -> Prediction:
        prediction = self.predict(self.describe(evidence), evidence)
        return replace(prediction, in_range=False) if evidence.shows_nothing else prediction


def sampled(accuracy: float, evidence: Evidence) -> Prediction:
    accuracy = min(max(accuracy, 0.0), 1.0)
    return Prediction(accuracy, proportion_variance(accuracy, evidence.effective_size))


def proportion_variance(share: float, size: float) -> float:
    """Return a share's binomial variance, smoothed so that a few agreeing images prove little."""
    smoothed = (share * size + 1) / (size + 2)
    return smoothed * (1 - smoothed) / size
