"""Expected counts of images by true and predicted class."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from monitor.estimators.posterior import Posterior

Vector = NDArray[Any]


def confusion_of(posterior: Posterior, answers: NDArray[np.intp], classes: int) -> csr_array:
    """Returns expected counts by true and then predicted class. A last row is for no class.

    What the posterior leaves to unlisted classes goes to the listed ones other than the answer, so
    that each column adds up to its images.
    """
    chances = posterior.probabilities.astype(float)
    others = (chances + 1e-9) * (posterior.classes != answers[:, None])
    unlisted = (1 - chances.sum(1) - posterior.no_class).clip(0)
    chances += others * (unlisted / others.sum(1))[:, None]
    rows = np.column_stack([posterior.classes, np.full(len(answers), classes)])
    cells = (rows.ravel(), answers.repeat(rows.shape[1]))
    values = np.column_stack([chances, posterior.no_class]).ravel()
    return csr_array((values, cells), shape=(classes + 1, classes))


@dataclass(frozen=True)
class Tally:
    """What one window adds to each class's figures."""

    predicted: Vector
    true: Vector
    right: Vector
    independence: float = 1
    """How many independent images each image is worth, given the repeats among them."""
    own_error: float = 0
    """The 90% half-width of the estimator's own error in the window's accuracy."""
    first_image_at: float = 0
    changed: bool = False

    @classmethod
    def of(cls, confusion: csr_array) -> "Tally":
        return cls(confusion.sum(0), confusion.sum(1)[:-1], confusion.diagonal())
