"""Building the witness, and choosing its kind on held-out images."""

import logging

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from monitor.common.errors import MonitorError
from monitor.datasets.decoded import Dataset
from monitor.imaging.ops import to_images
from monitor.imaging.shifts import FAMILIES, apply_shifts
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
"""If a trial run of the local witness is this accurate, the pretrained encoder is not tried."""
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
        trial = _train_local(teaching, device, TRIAL_STEPS, "Trying a local witness")
        local_accuracy = _accuracy(trial, teaching, held_out, device)
        if local_accuracy < GOOD_ENOUGH and (encoder := _fetch_encoder(teaching.size)):
            accuracy = _accuracy(encoder, teaching, held_out, device)
            log.info(
                "Held-out accuracy: local witness %.2f, pretrained %.2f", local_accuracy, accuracy
            )
            if accuracy > local_accuracy:
                return encoder
    steps = min(max(EPOCHS * steps_per_epoch(len(teaching), BATCH_SIZE), MIN_STEPS), MAX_STEPS)
    return _train_local(teaching, device, steps, "Training the witness")


def _fetch_encoder(size: int) -> Witness | None:
    try:
        weights = fetch_weights(f"timm/{ENCODER}", offline=False)
    except MonitorError as error:
        log.warning("The witness will be trained locally, which suits photos less: %s", error)
        return None
    small = size <= SMALL_ENCODER_SIZE
    return pretrained_witness(SMALL_ENCODER_SIZE if small else LARGE_ENCODER_SIZE, weights)


def _train_local(data: Dataset, device: torch.device, steps: int, title: str) -> Witness:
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
        data,
        title=title,
        steps=steps,
        batch_size=BATCH_SIZE,
        learning_rate=3e-3,
        device=device,
    )
    return witness


def _random_strengths() -> dict[str, float]:
    draws = torch.rand(len(FAMILIES), 2).tolist()
    return {
        name: strength if name in ("polarity", "background", "crowding") else 0.7 * strength
        for name, (chance, strength) in zip(FAMILIES, draws, strict=True)
        if chance < COMMON_FAMILIES.get(name, FAMILY_CHANCE)
    }


@torch.inference_mode()
def _accuracy(
    witness: Witness, teaching: Dataset, held_out: Dataset, device: torch.device
) -> float:
    """Return the witness's nearest-neighbour accuracy on a sample of the held-out images."""
    ready = witness.ready_on(device)
    ready = in_bfloat16(ready) if has_fast_bfloat16(device) else ready

    def features(data: Dataset) -> Tensor:
        rows = np.arange(min(len(data), SAMPLE))
        batches = np.array_split(rows, steps_per_epoch(len(rows), 32))
        return torch.cat([ready(to_images(data.pixels(batch), device)) for batch in batches])

    nearest = (features(held_out) @ features(teaching).T).argmax(1).cpu().numpy()
    return float(np.mean(teaching.labels[nearest] == held_out.labels[:SAMPLE]))
