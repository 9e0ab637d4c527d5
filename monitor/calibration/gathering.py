"""The slow half of calibration: everything that needs a forward pass."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from monitor.calibration.presets import Preset
from monitor.calibration.witnesses import build_witness
from monitor.common.errors import MonitorError, some
from monitor.common.progress import progress_bar
from monitor.datasets.class_mix import whole_mix
from monitor.datasets.decoded import MIN_HELD_OUT, Dataset, Indices
from monitor.estimators.base import Reference
from monitor.imaging.foreign import FOREIGN
from monitor.imaging.look import looks_of, typical
from monitor.imaging.seeding import Hashes
from monitor.imaging.shifts import FAMILIES
from monitor.inference.labelled_sets import score_rows, score_sets
from monitor.inference.lanes import Lanes
from monitor.inference.passes import Models, Passes
from monitor.inference.runtime_choice import choose_runtime
from monitor.inference.signals import NO_CLASS, Labelled
from monitor.inference.top1 import Matcher
from monitor.models.attached import Adaptation, Attached
from monitor.models.classifier import Classifier
from monitor.models.witness import Witness

log = logging.getLogger(__name__)

MAX_HELD_OUT, CHANCE_SAMPLE = 5000, 200
BANK_IMAGES, BANK_IMAGES_A_CLASS = 1000, 10
SETS_PER_SHIFT = 3
"""Each shifted copy is used whole, with a skewed class mix, and mixed with clean images."""
MIN_SETS = SETS_PER_SHIFT * len(FAMILIES)
MIN_SHIFTS, MAX_SHIFTS, MAX_SET_SIZE = 68, 224, 400
MIN_SHIFTED_IMAGES, CPU_OPERATIONS = 6_800, 6e13


@dataclass(frozen=True)
class Pool:
    """Held-out images under one shift."""

    images: Labelled
    rows: Indices
    families: tuple[str, ...]


@dataclass(frozen=True)
class CalibrationSets:
    """The scored image sets that the estimators are fitted on, and the witness that saw them."""

    witness: Witness
    bank: Labelled
    """Images that taught the witness. No estimator is scored on them."""
    clean: Labelled
    pools: list[Pool]
    preset: Preset = field(default_factory=Preset)
    look: dict[str, float] | None = None
    classifier_saw_bank: bool = True
    mix: list[float] | None = None

    def reference(self, match: Matcher) -> Reference:
        witness_saw_bank = self.witness.spec.kind == "local"
        top1 = match(self.clean.signals).top1
        mix = np.array(self.mix) if self.mix else None
        return Reference(
            self.bank, self.clean, self.classifier_saw_bank, witness_saw_bank, top1, mix
        )


def gather(
    classifier: Classifier,
    labelled: Dataset,
    device: torch.device,
    *,
    preset: Preset | None = None,
    sets: int | None = None,
    seed: int = 0,
    offline: bool = False,
    mix: Mapping[str, float] | None = None,
) -> CalibrationSets:
    if sets is not None and sets < MIN_SETS:
        raise MonitorError(
            f"{sets} sets are too few; {MIN_SETS} give each family of shifts one turn"
        )
    preset, random = preset or Preset(), np.random.default_rng(seed)
    torch.manual_seed(seed)
    teaching, held_out = split(labelled, classifier.trained_on)
    log.info("Calibrating on %d held-out images", len(held_out))
    classes = classifier.architecture.classes
    shares = whole_mix(mix, classes, labelled.labels) if mix else None
    first = np.arange(min(len(held_out), CHANCE_SAMPLE))
    sample = score_rows(Lanes(choose_runtime(classifier, None, device)), held_out, first)
    refuse_chance(sample.signals.predicted, sample.labels, len(classes))
    if missing := sorted(set(range(len(classes))) - set(teaching.labels.tolist())):
        log.warning(
            "Predictions of the %d classes with no labelled images will count as likely wrong: %s",
            len(missing),
            some([classes[label] for label in missing]),
        )

    witness = build_witness(teaching, held_out, device, offline=offline)
    shifts, size = _plan_sizes(_operations(classifier, witness, held_out), device, held_out, sets)
    lanes = Lanes(choose_runtime(classifier, witness, device))
    bank_rows = _balanced(teaching, max(BANK_IMAGES // len(classes), BANK_IMAGES_A_CLASS), random)
    plans = preset.draw(shifts, random, compound=witness.spec.kind == "local")
    changes = [*(shift.apply for shift in plans), *FOREIGN.values()]
    drawn = [(random.choice(len(held_out), size, replace=False), each) for each in changes]
    total = len(bank_rows) + len(held_out) + len(drawn) * size
    with progress_bar("Calibrating", total, "image") as bar:
        bank = score_rows(lanes, teaching, bank_rows, advance=bar.update)
        unchanged = (np.arange(len(held_out)), None)
        clean, *changed = score_sets(lanes, held_out, [unchanged, *drawn], bar.update)
    changed[len(plans) :] = [
        Labelled(each.signals, np.full(size, NO_CLASS)) for each in changed[len(plans) :]
    ]
    families = [*(shift.families for shift in plans), *((name,) for name in FOREIGN)]
    pools = [
        Pool(images, rows, names)
        for images, (rows, _), names in zip(changed, drawn, families, strict=True)
    ]
    look = typical(looks_of(held_out.pixels(first)))
    # Of an attached model, only the SimCLR head was trained here.
    backbone = classifier.architecture.backbone
    attached = isinstance(backbone, Adaptation) and backbone.frozen
    saw_bank = not attached and bool(np.isin(bank.signals.hashes, classifier.trained_on).any())
    return CalibrationSets(witness, bank, clean, pools, preset, look, saw_bank, shares)


def split(labelled: Dataset, trained_on: Hashes) -> tuple[Dataset, Dataset]:
    """Return images to teach the witness, and images that neither it nor the classifier saw."""
    seen = np.isin(labelled.hashes, trained_on)
    held = np.zeros(len(labelled), bool)
    share = min(0.5, MAX_HELD_OUT / len(labelled))
    for label in np.unique(labelled.labels):
        members = labelled.labels == label
        held[np.flatnonzero(members & ~seen)[: int(share * members.sum())]] = True
    if held.sum() < MIN_HELD_OUT:
        raise MonitorError(
            f"calibration needs {2 * MIN_HELD_OUT} distinct images, {MIN_HELD_OUT} of them unseen "
            f"in training; there are {len(labelled)}, and {np.sum(~seen)} are unseen"
        )
    return labelled.subset(np.flatnonzero(~held)), labelled.subset(np.flatnonzero(held))


def refuse_chance(predicted: Indices, labels: Indices, classes: int) -> None:
    # Where few of the classes are labelled, a constant answer scores more than 1 / classes.
    shares = [np.bincount(each, minlength=classes) / len(labels) for each in (predicted, labels)]
    chance = max(1 / classes, min(float(shares[0] @ shares[1]), 1 / len(np.unique(labels)), 0.5))
    accuracy = np.mean(predicted == labels)
    if accuracy <= chance + max(0.2 * chance, 3 * math.sqrt(chance * (1 - chance) / len(labels))):
        raise MonitorError(
            f"accuracy on the labelled images is {accuracy:.1%}, near chance ({chance:.1%}); "
            "likely causes: class folders or class order that do not match the model, "
            "wrong normalisation, or too little training"
        )


def _operations(classifier: Classifier, witness: Witness, data: Dataset) -> int:
    """Count the floating-point operations that scoring one image takes."""
    passes = Passes.of(classifier, torch.device("cpu"), Models(classifier.network, witness))
    with FlopCounterMode(display=False) as counter:
        passes(data.pixels(np.arange(1)))
    network = classifier.network
    outside_torch = network.runner.origin.operations if isinstance(network, Attached) else 0
    return int(counter.get_total_flops()) + 2 * outside_torch


def _plan_sizes(
    operations: int, device: torch.device, data: Dataset, sets: int | None
) -> tuple[int, int]:
    """Return the number of shifted copies, and their size: less for a heavy model on a CPU."""
    affordable = CPU_OPERATIONS / operations if device.type == "cpu" else 1e9
    images = int(max(affordable, MIN_SHIFTED_IMAGES))
    shifts = min(max(images // MAX_SET_SIZE, MIN_SHIFTS), MAX_SHIFTS)
    size = min(images // shifts, MAX_SET_SIZE, len(data))
    return math.ceil(sets / SETS_PER_SHIFT) if sets else shifts, size


def _balanced(data: Dataset, each: int, random: np.random.Generator) -> Indices:
    classes = (np.flatnonzero(data.labels == label) for label in np.unique(data.labels))
    return random.permutation(np.concatenate([random.permutation(rows)[:each] for rows in classes]))
