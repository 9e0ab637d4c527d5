"""How the model did on each class of the labelled images."""

from functools import cached_property

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.sparse import csr_array

from monitor.estimators.base import Array, Reference
from monitor.estimators.classes.counts import Vector
from monitor.inference.signals import Labelled

PRIOR_IMAGES, PRIOR_MISSES, SMALLEST_CELL = 0.02, 0.1, 1e-4


class ClassReference(BaseModel):
    """The reference's confusion matrix, and how much is known of each class."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    mix: Array
    """The labelled folder's class shares."""
    cells: Array
    """(3, few): true class, predicted class, and the share of that true class's images."""
    images: Array
    """How many labelled images of each class the cells rest on."""
    sight: Array
    """From 0 to 1: how much of a rise in each class's misses shows without labels."""
    tested: Array
    """(2, classes): all the labelled images that the model had not seen, and those it got right."""

    @classmethod
    def of(cls, posterior: Array, read: Labelled, reference: Reference) -> "ClassReference":
        """Takes the (images, classes) posterior of the labelled images `read`.

        The cells are sums over it, as a window's are, so that a healthy window reads like them.
        They also vary less than plain counts of a few labels would.
        """
        tested = reference.known
        classes, answers = posterior.shape[1], read.signals.predicted
        claims = csr_array(
            (np.ones(len(read)), (answers, np.arange(len(read)))), (classes, len(read))
        )
        counts = (claims @ posterior).T
        # A class with no labels is given the model's accuracy.
        counts += PRIOR_IMAGES * np.diag(np.full(classes, tested.correct.mean()))
        totals = posterior.sum(0) + PRIOR_IMAGES
        cells = csr_array(
            (counts > SMALLEST_CELL * totals[:, None]) * counts / totals[:, None]
        ).tocoo()
        return cls(
            mix=(totals / totals.sum()).astype(np.float32),
            cells=np.stack([cells.row, cells.col, cells.data]),
            images=np.bincount(read.labels, minlength=classes),
            sight=_sight(posterior, answers, totals / totals.sum(), reference.mix),
            tested=np.stack(
                [
                    np.bincount(x, minlength=classes)
                    for x in (tested.labels, tested.labels[tested.correct])
                ]
            ),
        )

    @classmethod
    def unknown(cls, mix: Array, accuracy: float) -> "ClassReference":
        """For a bundle that recorded its accuracy alone.

        Each class's misses go to the next. That is a guess from no images, which a stream's first
        healthy window outweighs.
        """
        own, nothing = np.arange(len(mix)), np.zeros((2, len(mix)), int)
        shares = np.repeat([accuracy, 1 - accuracy], len(mix))
        cells = np.stack([np.tile(own, 2), np.r_[own, np.roll(own, -1)], shares])
        return cls(mix=mix, cells=cells, images=nothing[0], sight=nothing[0], tested=nothing)

    @cached_property
    def rates(self) -> csr_array:
        """(true, predicted): each row adds up to 1."""
        true, predicted, shares = self.cells
        return csr_array((shares, (true.astype(int), predicted.astype(int))), (len(self.mix),) * 2)

    def accuracy_at(self, mix: Vector) -> float:
        return float(mix @ self.rates.diagonal())


def _sight(posterior: Array, answers: Array, labelled_mix: Array, mix: Array | None) -> Array:
    """Returns the mean chance that a missed image is given of being its true class."""
    mix = labelled_mix if mix is None else mix
    missed = posterior * (answers[:, None] != np.arange(len(mix)))
    # The rarer a class is in production, the less the same evidence makes one believe in it.
    believed = posterior * (mix + 1e-6) / labelled_mix
    seen = (missed * believed / believed.sum(1, keepdims=True)).sum(0)
    # A class that was never missed is seen as well as the others, or less so if it is rarer.
    others = seen.sum() / (missed.sum() + PRIOR_IMAGES) * np.minimum(len(mix) * mix, 1)
    return np.asarray((seen + PRIOR_MISSES * others) / (missed.sum(0) + PRIOR_MISSES))
