"""From a labelled folder to a classifier that has a SimCLR head."""

import logging
import math
from dataclasses import dataclass
from functools import partial

import torch

from monitor.dataset import MIN_HELD_OUT, Dataset, load_dataset, typical_size
from monitor.errors import MonitorError
from monitor.fitting import fit, steps_per_epoch
from monitor.imaging.decode import Preprocessing
from monitor.models.backbones import find_backbone
from monitor.models.classifier import Architecture, Classifier
from monitor.models.device import has_fast_bfloat16
from monitor.models.pretrained import fetch_pretrained
from monitor.models.simclr import joint_loss
from monitor.sources.labelled import LabelledFiles

log = logging.getLogger(__name__)

HELD_OUT_SHARE, MAX_HELD_OUT = 0.25, 4000
SCRATCH_EPOCHS, SCRATCH_RATE = 20, 4e-3
FINE_TUNING_EPOCHS, FINE_TUNING_RATE = 5, 1e-3
"""The rate is for batches of 32, and grows with the root of the batch size."""


@dataclass(frozen=True)
class Recipe:
    """What is left as None follows from the data and the other settings."""

    backbone: str | None = None
    init: str | None = None
    epochs: int | None = None
    size: int | None = None
    exif_orientation: bool = True
    offline: bool = False
    seed: int = 0


def train(files: LabelledFiles, recipe: Recipe, device: torch.device) -> tuple[Classifier, Dataset]:
    """The classifier, and all the labelled images: those it did not see are for calibration."""
    if len(files.classes) < 2:
        raise MonitorError(f"{files.root} has one class folder; a classifier needs two or more")
    preprocessing = Preprocessing(
        size=recipe.size or typical_size(files.items), exif_orientation=recipe.exif_orientation
    )
    pretrained = fetch_pretrained(recipe.init, offline=recipe.offline) if recipe.init else None
    name = recipe.backbone or (pretrained.backbone if pretrained else "lenet5")
    backbone = find_backbone(name)
    if pretrained:
        if pretrained.backbone != name:
            raise MonitorError(f"{recipe.init} is a {pretrained.backbone}, not a {name}")
        normalisation = {"mean": pretrained.mean, "std": pretrained.std}
        preprocessing = preprocessing.model_copy(update=normalisation)

    data = load_dataset(files, preprocessing)
    seen, held_out = data.hold_out(min(HELD_OUT_SHARE, MAX_HELD_OUT / len(data)))
    if len(held_out) < MIN_HELD_OUT:
        raise MonitorError(
            f"{files.root} has {len(data)} distinct images, which leaves {len(held_out)} to "
            f"calibrate on; {MIN_HELD_OUT} are needed, and a quarter are held out"
        )
    log.info(
        "Training %s at %d px on %s: %d images of %d classes, %d more held out",
        *(name, preprocessing.size, device, len(seen), len(files.classes), len(held_out)),
    )

    torch.manual_seed(recipe.seed)
    architecture = Architecture(backbone=name, classes=files.classes, preprocessing=preprocessing)
    network = architecture.build()
    batch_size = 128 if preprocessing.size <= 64 else 32
    if pretrained:
        network.backbone.load_state_dict(pretrained.weights)
        epochs, rate = FINE_TUNING_EPOCHS, FINE_TUNING_RATE * math.sqrt(batch_size / 32)
    else:
        enough = backbone.min_steps * batch_size / len(seen)
        epochs, rate = max(SCRATCH_EPOCHS, math.ceil(enough)), SCRATCH_RATE
    mixed_precision = backbone.gains_from_bfloat16 and has_fast_bfloat16(device)
    fit(
        network,
        partial(joint_loss, network, architecture.views, mixed_precision),
        seen,
        title="Training",
        steps=(recipe.epochs or epochs) * steps_per_epoch(len(seen), batch_size),
        batch_size=batch_size,
        learning_rate=rate,
        device=device,
    )
    return Classifier(architecture, network, seen.hashes), data
