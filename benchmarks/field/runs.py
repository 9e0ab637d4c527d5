"""A run: one classifier and one witness on one source, with all its images as `Signals`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from benchmarks.field.classifiers import KINDS, STRONG
from benchmarks.field.images import POOL_SIZE, SYNTHETIC, Images, synthetic_shifts
from benchmarks.field.passes import Model, needed, sketches, witness_features
from benchmarks.field.suites import LOCAL_WITNESS_TOO, STRONG_CLASSIFIER_TOO, splits
from monitor.calibration.gathering import CalibrationSets, Pool
from monitor.imaging.foreign import FOREIGN
from monitor.inference.signals import NO_CLASS, Labelled, Signals
from monitor.models.witness import Witness, WitnessSpec

MANY_CLASSES, KNOWN_SHARE = 6, 0.7


@dataclass(frozen=True)
class Run:
    """One bundle's worth of the benchmark."""

    model: Model
    local: bool = False
    """Whether the witness is the local CNN."""
    known: int | None = None
    """How many of the classes the classifier was taught. The others count as no class."""

    @property
    def name(self) -> str:
        witness = "local" if self.local else "encoder"
        return f"{self.model.source}-{self.model.kind.name}-{witness}-{self.known or 'all'}"

    @property
    def targets(self) -> list[str]:
        return [part for part in self.model.images.suite.parts if part != self.model.source]

    def scored(self, name: str) -> Labelled:
        model, images = self.model, self.model.images
        data, head = needed(images, model.source, name), model.class_head(self.known)
        clean, view = (torch.from_numpy(each[: len(data)]) for each in model.features(name))
        labels = np.where(data.labels < head.out_features, data.labels, NO_CLASS)
        outputs = (head(clean), head(view), clean, *map(model.simclr_head, (clean, view)))
        arrays = [
            *(each.detach().numpy() for each in outputs),
            sketches(images, name)[: len(data)],
            witness_features(images, model.source, name, local=self.local)[: len(data)],
        ]
        return Labelled(Signals(data.hashes, *arrays), labels)

    def split(self, name: str) -> Labelled:
        count = len(self.model.images[self.model.source])
        return self._source.take(np.arange(count)[splits(count)[name]])

    @cached_property
    def calibration_sets(self) -> CalibrationSets:
        """Unlike in `attach`, the shifted copies are of test images, not labelled ones."""
        labelled = self.split("labelled")
        bank, clean = (
            labelled.take(rows[labelled.labels[rows] != NO_CLASS])
            for rows in np.split(np.arange(len(labelled)), [len(labelled) // 2])
        )
        synthetic = self.scored(self.model.source + SYNTHETIC)
        families = [*(shift.families for shift in synthetic_shifts()), *((x,) for x in FOREIGN)]
        pools = [
            Pool(synthetic.take(rows), rows[:0], names)
            for rows, names in zip(
                np.arange(len(synthetic)).reshape(-1, POOL_SIZE), families, strict=True
            )
        ]
        # Only the kind of this witness is looked at. Its features are cached.
        with torch.device("meta"):
            witness = Witness(WitnessSpec(kind="local" if self.local else "pretrained", size=28))
        return CalibrationSets(witness, bank, clean, pools, classifier_saw_bank=False)

    @cached_property
    def _source(self) -> Labelled:
        return self.scored(self.model.source)


def runs_of(images: Images, source: str) -> Iterator[Run]:
    classes = len(images.classes)
    for kind in KINDS:
        model = Model(images, source, kind)
        yield Run(model)
        if (images.suite.name, source) in LOCAL_WITNESS_TOO:
            yield Run(model, local=True)
        if not kind.steps and classes >= MANY_CLASSES:
            yield Run(model, known=round(KNOWN_SHARE * classes))
    if (images.suite.name, source) in STRONG_CLASSIFIER_TOO:
        yield Run(Model(images, source, STRONG))
