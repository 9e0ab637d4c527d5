"""Building the witness, and choosing its kind by balanced accuracy on shifted held-out images."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from monitor.calibration.presets import Preset
from monitor.common.errors import MonitorError
from monitor.datasets.decoded import Dataset
from monitor.estimators.fused.class_means import ClassMeans
from monitor.imaging.ops import to_images, to_pixels
from monitor.imaging.shifts import FAMILIES, apply_shifts
from monitor.inference.signals import Floats
from monitor.models.device import has_fast_bfloat16
from monitor.models.pretrained import fetch_weights
from monitor.models.training_loop import fit, steps_per_epoch
from monitor.models.trunks import in_bfloat16
from monitor.models.witness import ENCODER, LOCAL_WIDTH, Witness, WitnessSpec, pretrained_witness

log = logging.getLogger(__name__)

LOCAL_SIZE = 32
SMALL_ENCODER_SIZE, LARGE_ENCODER_SIZE = 112, 154
BATCH_SIZE, IMAGES_PER_SHIFT = 128, 32
TRIAL_STEPS, MIN_STEPS, MAX_STEPS, EPOCHS = 200, 600, 3000, 60
GOOD_ENOUGH = 0.95
"""If a trial run of the local witness has this balanced accuracy, no encoder is tried."""
SAMPLE = 400
FAMILY_CHANCE = 0.08
# Real domains differ in these far more often than in the rest, and in several at once.
COMMON_FAMILIES = {
    **dict.fromkeys(("scale", "polarity", "background"), 0.7),
    **dict.fromkeys(("crowding", "translation", "rotation", "thickness", "blur", "noise"), 0.35),
}


def build_witness(
    teaching: Dataset, held_out: Dataset, device: torch.device, *, offline: bool
) -> Witness:
    if not offline:
        trial = train_local(teaching, device, TRIAL_STEPS, "Trying a local witness")
        examples, clean = (_sample(each) for each in (teaching, held_out))
        shifted = _half_shifted(clean, device)
        on_clean, local = _balanced_accuracies(trial, examples, [clean, shifted], device)
        doubt = _standard_error(clean)
        if on_clean - doubt < GOOD_ENOUGH and (encoder := fetch_encoder(teaching.size)):
            (pretrained,) = _balanced_accuracies(encoder, examples, [shifted], device)
            message = "Balanced accuracy under shift: local witness %.2f, pretrained %.2f"
            log.info(message, local, pretrained)
            # A network that was taught a class from a few images must win by more than chance.
            if pretrained > local - doubt:
                return encoder
    return train_local(teaching, device, full_steps(teaching), "Training the witness")


def _standard_error(test: Dataset) -> float:
    """Of a good witness's balanced accuracy on these images. A rare class makes it large."""
    _, counts = np.unique(test.labels, return_counts=True)
    return float(np.sqrt(np.sum(GOOD_ENOUGH * (1 - GOOD_ENOUGH) / counts)) / len(counts))


def full_steps(teaching: Dataset) -> int:
    return min(max(EPOCHS * steps_per_epoch(len(teaching), BATCH_SIZE), MIN_STEPS), MAX_STEPS)


def fetch_encoder(size: int) -> Witness | None:
    try:
        weights = fetch_weights(f"timm/{ENCODER}", offline=False)
    except MonitorError as error:
        log.warning("The witness will be trained locally, which suits photos less: %s", error)
        return None
    small = size <= SMALL_ENCODER_SIZE
    return pretrained_witness(SMALL_ENCODER_SIZE if small else LARGE_ENCODER_SIZE, weights)


def train_local(data: Dataset, device: torch.device, steps: int, title: str) -> Witness:
    witness = Witness(WitnessSpec(kind="local", size=min(data.size, LOCAL_SIZE)))
    # A cosine head leaves each class in one clump, which is how the features are used later.
    head = nn.Linear(LOCAL_WIDTH, int(data.labels.max()) + 1, bias=False)
    mixed_precision = has_fast_bfloat16(device)

    def loss(images: Tensor, labels: Tensor) -> Tensor:
        parts = witness.resize(images).split(IMAGES_PER_SHIFT)
        shifted = torch.cat([apply_shifts(part, _random_strengths()) for part in parts])
        with torch.autocast(device.type, torch.bfloat16, enabled=mixed_precision):
            features = witness(shifted)
        return functional.cross_entropy(10 * features @ functional.normalize(head.weight).T, labels)

    both = nn.ModuleList([witness, head])
    fit(
        both,
        loss,
        _evened(data),
        title=title,
        steps=steps,
        batch_size=BATCH_SIZE,
        learning_rate=3e-3,
        device=device,
    )
    return witness


def _evened(data: Dataset) -> Dataset:
    """Repeats the images of rare classes, until each class has about as many as the commonest."""
    counts = np.bincount(data.labels)
    repeats = np.round(counts.max() / counts[data.labels]).astype(int)
    return data.subset(np.arange(len(data)).repeat(repeats))


def _random_strengths() -> dict[str, float]:
    draws = torch.rand(len(FAMILIES), 2).tolist()
    return {
        name: strength if name in ("polarity", "background", "crowding") else 0.7 * strength
        for name, (chance, strength) in zip(FAMILIES, draws, strict=True)
        if chance < COMMON_FAMILIES.get(name, FAMILY_CHANCE)
    }


def _sample(data: Dataset) -> Dataset:
    """Returns up to `SAMPLE` images. Classes take turns, so that rare ones are among them."""
    order = np.argsort(data.labels, stable=True)
    turn = np.arange(len(data)) - np.searchsorted(data.labels[order], data.labels[order])
    return data.subset(np.sort(order[np.argsort(turn, stable=True)][:SAMPLE]))


def _half_shifted(data: Dataset, device: torch.device) -> Dataset:
    pixels = data.pixels(rows := np.arange(len(data)))
    shifts = Preset().draw(len(FAMILIES), np.random.default_rng(0), compound=False)
    for shift, part in zip(shifts, np.array_split(rows[::2], len(shifts)), strict=True):
        if len(part):
            pixels[part] = to_pixels(shift.apply(to_images(pixels[part], device)))
    return replace(data, store=pixels, rows=rows)


@torch.inference_mode()
def _balanced_accuracies(
    witness: Witness, examples: Dataset, tests: Sequence[Dataset], device: torch.device
) -> list[float]:
    """Returns the mean recall of the witness's class means on each of the tests."""
    ready = witness.ready_on(device)
    ready = in_bfloat16(ready) if has_fast_bfloat16(device) else ready

    def features(data: Dataset) -> Floats:
        batches = np.array_split(np.arange(len(data)), steps_per_epoch(len(data), 32))
        parts = [ready(to_images(data.pixels(batch), device)) for batch in batches]
        return torch.cat(parts).cpu().numpy()

    means, accuracies = ClassMeans.fit(features(examples), examples.labels), []
    for test in tests:
        right = means.classes[means.scores(means.embed(features(test))).argmax(1)] == test.labels
        recalls = [right[test.labels == label].mean() for label in np.unique(test.labels)]
        accuracies.append(float(np.mean(recalls)))
    return accuracies
