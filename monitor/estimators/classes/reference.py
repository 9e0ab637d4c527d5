"""How the model did on each class of the labelled images."""

from functools import cached_property

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.sparse import csr_array

from monitor.estimators.base import Array, Reference
from monitor.estimators.classes.counts import Vector


class ClassReference(BaseModel):
    """The reference's confusion matrix, and how much is known of each class."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    labelled: Array
    """How many images of each class the model was tested on."""
    labelled_right: Array
    mix: Array
    """The labelled folder's class shares."""
    cells: Array
    """(3, few): true class, predicted class, and the share of that true class's images."""
    sight: Array
    """From 0 to 1: how much of a rise in each class's misses shows without labels."""

    @classmethod
    def of(cls, reference: Reference) -> "ClassReference":
        known, classes = reference.known, reference.clean.signals.logits.shape[1]
        labelled = np.bincount(known.labels, minlength=classes)
        cells = (known.labels, known.signals.predicted)
        counts = csr_array((1 / labelled[known.labels], cells), (classes, classes)).tocoo()
        return cls(
            labelled=labelled,
            labelled_right=np.bincount(known.labels[known.correct], minlength=classes),
            mix=np.bincount(reference.clean.labels, minlength=classes) / len(reference.clean),
            cells=np.stack([counts.row, counts.col, counts.data]),
            sight=np.full(classes, 0.7),
        )

    @classmethod
    def unknown(cls, mix: Array, accuracy: float) -> "ClassReference":
        """For a bundle that recorded its accuracy alone."""
        own, nothing = np.arange(len(mix)), np.zeros(len(mix), int)
        cells = np.stack([own, own, np.full(len(mix), accuracy)])
        return cls(labelled=nothing, labelled_right=nothing, mix=mix, cells=cells, sight=nothing)

    @cached_property
    def rates(self) -> csr_array:
        """(true, predicted): each row adds up to 1."""
        true, predicted, shares = self.cells
        return csr_array((shares, (true.astype(int), predicted.astype(int))), (len(self.mix),) * 2)

    def accuracy_at(self, mix: Vector) -> float:
        return float(mix @ self.rates.diagonal())
