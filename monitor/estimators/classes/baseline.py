"""What is usual for one stream: its class mix, and how the model does on each class there."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from scipy.sparse import csr_array, diags_array

from monitor.estimators.classes.counts import Vector
from monitor.estimators.classes.reference import ClassReference

LEARNT_IMAGES = 2000
"""A stream's first healthy windows are learnt from until they are worth this many images."""
FOLDER_IMAGES = 20
"""The labelled folder's mix counts as this many of them."""
SMALLEST_CELL = 1e-3


@dataclass(frozen=True)
class Baseline:
    """The reference, with what a stream's first healthy windows add to it."""

    reference: ClassReference
    given_mix: Vector | None
    """The user's word for production's class mix, which is then not learnt."""
    healthy: csr_array
    """Expected counts in those windows, by true and then predicted class."""
    unchanged: csr_array
    """The same, for those that look like the labelled images."""

    @classmethod
    def of(
        cls, reference: ClassReference, mix: Vector | None, learnt: dict[str, Any] | None = None
    ) -> Self:
        def matrix(name: str) -> csr_array:
            true, predicted, counts = learnt[name] if learnt else ([], [], [])
            return csr_array((counts, (true, predicted)), reference.rates.shape, float)

        return cls(reference, mix, matrix("healthy"), matrix("unchanged"))

    @property
    def learnt(self) -> dict[str, Any]:
        """What `of` takes, as plain lists."""
        cells = {"healthy": self.healthy.tocoo(), "unchanged": self.unchanged.tocoo()}
        return {k: [x.row.tolist(), x.col.tolist(), x.data.tolist()] for k, x in cells.items()}

    @property
    def complete(self) -> bool:
        return round(float(self.healthy.sum())) >= LEARNT_IMAGES

    def with_window(self, confusion: csr_array, *, changed: bool) -> Self:
        """Learns from a healthy window's counts."""
        counts = confusion[:-1].multiply(confusion[:-1] > SMALLEST_CELL)
        unchanged = self.unchanged if changed else self.unchanged + counts
        return replace(self, healthy=self.healthy + counts, unchanged=unchanged)

    @cached_property
    def mix(self) -> Vector:
        if self.given_mix is not None:
            return self.given_mix
        counts: Vector = self.healthy.sum(1) + FOLDER_IMAGES * self.reference.mix
        return counts / float(counts.sum())

    @property
    def accuracy(self) -> float:
        """The reference accuracy, at the usual class mix."""
        return self.reference.accuracy_at(self.mix)

    @cached_property
    def answers(self) -> Vector:
        """Each class's usual share of the model's answers."""
        prior = self.reference.mix if self.given_mix is None else self.given_mix
        counts: Vector = self.healthy.sum(0) + FOLDER_IMAGES * (prior @ self.rates)
        return counts / float(counts.sum())

    @cached_property
    def images(self) -> Vector:
        """How many images of each class `rates` rests on."""
        images: Vector = self.reference.images + 0.5 + self.unchanged.sum(1)
        return images

    @cached_property
    def rates(self) -> csr_array:
        """(true, predicted): where each class's images usually go."""
        labelled = diags_array(self.reference.images + 0.5) @ self.reference.rates
        return csr_array(diags_array(1 / self.images) @ (labelled + self.unchanged))
