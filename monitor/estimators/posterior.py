"""The posterior: for each image, the probability of each true class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.inference.signals import NO_CLASS


@dataclass(frozen=True)
class Posterior:
    """What each image of a window probably is. Figures are sums over it and somebody's answers.

    Only an image's likeliest classes are listed. What is missing from a row's sum, with
    `no_class`, belongs to the other classes.
    """

    classes: NDArray[np.int64]
    """(images, few): the listed classes, by the model's output number."""
    probabilities: NDArray[np.float32]
    """(images, few): the probability of each."""
    no_class: NDArray[np.float32]
    """(images,): the probability that the image belongs to none of the model's classes."""

    def of(self, answers: NDArray[np.intp]) -> NDArray[np.float64]:
        """Returns the probability that each image's answer is right."""
        listed = self.classes == answers[:, None]
        return np.asarray((self.probabilities * listed).sum(1, dtype=float))

    def likeliest_other(self, answers: NDArray[np.intp]) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """Returns each image's likeliest class but its answer, or `NO_CLASS`, with the chance."""
        others = np.where(self.classes == answers[:, None], -1, self.probabilities)
        chances = np.column_stack([others, self.no_class])
        classes = np.column_stack([self.classes, np.full(len(answers), NO_CLASS)])
        return classes[np.arange(len(answers)), chances.argmax(1)], chances.max(1)

    def take(self, rows: NDArray[np.intp]) -> "Posterior":
        return Posterior(*(array[rows] for array in vars(self).values()))

    @staticmethod
    def join(parts: Sequence["Posterior"]) -> "Posterior":
        arrays = zip(*(vars(part).values() for part in parts), strict=True)
        return Posterior(*map(np.concatenate, arrays))
