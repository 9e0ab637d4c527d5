"""A run: one classifier and one witness on one source, with all its images as `Signals`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from benchmarks.field.classifiers import KINDS, STRONG
from benchmarks.field.images import POOL_SIZE, SYNTHETIC, Images, synthetic_shifts
from benchmarks.field.passes import Model, needed, sketches, witness_features
from benchmarks.field.suites import (
    LOCAL_WITNESS_TOO,
    RARE_CLASSES,
    RARE_SHARE,
    STRONG_CLASSIFIER_TOO,
    splits,
)
from monitor.calibration.gathering import CalibrationSets, Pool
from monitor.estimators.base import Reference
from monitor.estimators.fused.opinions import Opinions
from monitor.imaging.foreign import FOREIGN
from monitor.inference.signals import NO_CLASS, Labelled, Signals
from monitor.inference.top1 import Matcher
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
    rare: str | None = None
    """With this, there are two classes: 1 is this one, and 0 is all the rest."""
    few_labels: bool = False
    """Whether that class is as rare among the labelled images as in production."""

    @property
    def name(self) -> str:
        witness = "local" if self.local else "encoder"
        classes = f"{self.rare}{'-few' * self.few_labels}" if self.rare else self.known or "all"
        return f"{self.model.source}-{self.model.kind.name}-{witness}-{classes}"

    @property
    def targets(self) -> list[str]:
        return [part for part in self.model.images.suite.parts if part != self.model.source]

    def scored(self, name: str) -> Labelled:
        model, images = self.model, self.model.images
        data, head = needed(images, model.source, name), model.class_head(self.known)
        clean, view = (torch.from_numpy(each[: len(data)]) for each in model.features(name))
        labels = np.where(data.labels < head.out_features, data.labels, NO_CLASS)
        logits = [head(clean), head(view)]
        if self.rare:
            rare = images.classes.index(self.rare)
            labels = np.where(labels == NO_CLASS, NO_CLASS, labels == rare)
            logits = [_against_the_rest(each, rare) for each in logits]
        outputs = (*logits, clean, *map(model.simclr_head, (clean, view)))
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
        if self.few_labels:
            common, rare = (np.flatnonzero(labelled.labels == each) for each in (0, 1))
            kept = rare[: round(len(common) * RARE_SHARE / (1 - RARE_SHARE))]
            labelled = labelled.take(np.random.default_rng(0).permutation(np.r_[common, kept]))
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
        return CalibrationSets(
            witness,
            bank,
            clean,
            pools,
            classifier_saw_bank=False,
            mix=[1 - RARE_SHARE, RARE_SHARE] if self.rare else None,
        )

    @cached_property
    def match(self) -> Matcher:
        return Matcher.of(self.calibration_sets.bank.signals, self.calibration_sets.clean.signals)

    @cached_property
    def reference(self) -> Reference:
        return self.calibration_sets.reference(self.match)

    @cached_property
    def opinions(self) -> Opinions:
        return self.model.images.kept(
            f"records-opinions-{self.name}", lambda: Opinions.fit(self.reference)
        )

    @cached_property
    def _source(self) -> Labelled:
        return self.scored(self.model.source)


def _against_the_rest(logits: Tensor, rare: int) -> Tensor:
    others = logits[:, torch.arange(logits.shape[1]) != rare]
    return torch.stack([others.logsumexp(1), logits[:, rare]], 1)


def runs_of(images: Images, source: str) -> Iterator[Run]:
    classes = len(images.classes)
    for kind in KINDS:
        model = Model(images, source, kind)
        yield Run(model)
        if (images.suite.name, source) in LOCAL_WITNESS_TOO:
            yield Run(model, local=True)
        if not kind.steps and classes >= MANY_CLASSES:
            yield Run(model, known=round(KNOWN_SHARE * classes))
        for rare in RARE_CLASSES.get((images.suite.name, source), ()):
            yield from (Run(model, rare=rare, few_labels=few) for few in (False, True))
    if (images.suite.name, source) in STRONG_CLASSIFIER_TOO:
        yield Run(Model(images, source, STRONG))
