"""From a labelled folder to a classifier that has a SimCLR head."""

import logging
import math
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch

from monitor.attaching import fine_tuning
from monitor.attaching.choices import InputChoices
from monitor.dataset import MIN_HELD_OUT, Dataset, load_dataset, typical_size
from monitor.errors import MonitorError
from monitor.fitting import fit, steps_per_epoch
from monitor.imaging.preprocessing import IMAGENET_MEAN, IMAGENET_STD
from monitor.models.adapters.runner import Request
from monitor.models.attached import Attached
from monitor.models.backbones import find_backbone
from monitor.models.classifier import Architecture, Classifier
from monitor.models.device import has_fast_bfloat16
from monitor.models.network import Network
from monitor.models.pretrained import fetch_pretrained, is_our_backbone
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
    weights: Path | None = None
    trust_code: bool = False
    epochs: int | None = None
    inputs: InputChoices = field(default_factory=InputChoices)
    offline: bool = False
    seed: int = 0


@dataclass(frozen=True)
class Start:
    architecture: Architecture
    network: Network | Attached
    learning_rate: float
    gains_from_bfloat16: bool = True
    min_steps: int | None = None
    """From scratch. None for a network that has been trained before."""


def train(files: LabelledFiles, recipe: Recipe, device: torch.device) -> tuple[Classifier, Dataset]:
    """The classifier, and all the labelled images: those it did not see are for calibration."""
    if len(files.classes) < 2:
        raise MonitorError(f"{files.root} has one class; a classifier needs two or more")
    if recipe.weights and not recipe.init:
        raise MonitorError("--weights needs --init, to name the architecture")
    files.check_spelling()
    torch.manual_seed(recipe.seed)
    start = _start(files, recipe)
    architecture, network = start.architecture, start.network
    data = load_dataset(files.matched_to(architecture.classes), architecture.preprocessing)
    seen, held_out = data.hold_out(min(HELD_OUT_SHARE, MAX_HELD_OUT / len(data)))
    if len(held_out) < MIN_HELD_OUT:
        raise MonitorError(
            f"{files.root} has {len(data)} distinct images, which leaves {len(held_out)} to "
            f"calibrate on; {MIN_HELD_OUT} are needed, and a quarter are held out"
        )
    log.info(
        "Training %s at %d px on %s: %d images of %d classes, %d more held out",
        recipe.init or architecture.backbone,
        *(data.size, device, len(seen), len(files.classes), len(held_out)),
    )

    batch_size = 128 if data.size <= 64 else 32
    if start.min_steps is None:
        epochs, rate = FINE_TUNING_EPOCHS, start.learning_rate * math.sqrt(batch_size / 32)
    else:
        enough = start.min_steps * batch_size / len(seen)
        epochs, rate = max(SCRATCH_EPOCHS, math.ceil(enough)), start.learning_rate
    mixed_precision = start.gains_from_bfloat16 and has_fast_bfloat16(device)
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
    if isinstance(network, Attached):
        architecture, network = fine_tuning.finish(architecture, network, files)
    return Classifier(architecture, network, seen.hashes), data


def _start(files: LabelledFiles, recipe: Recipe) -> Start:
    if not recipe.init or (is_our_backbone(recipe.init) and not recipe.weights):
        return _our_backbone(files, recipe)
    if recipe.backbone:
        raise MonitorError(f"{recipe.init} is its own architecture; leave --backbone out")
    request = Request(recipe.init, recipe.weights, recipe.trust_code, recipe.offline)
    architecture, network = fine_tuning.start_from(request, files, recipe.inputs)
    log.info("Preprocessing: %s", architecture.preprocessing)
    return Start(architecture, network, fine_tuning.learning_rate(network))


def _our_backbone(files: LabelledFiles, recipe: Recipe) -> Start:
    pretrained = fetch_pretrained(recipe.init, offline=recipe.offline) if recipe.init else None
    name = recipe.backbone or (pretrained.backbone if pretrained else "lenet5")
    backbone = find_backbone(name)
    if pretrained and pretrained.backbone != name:
        raise MonitorError(f"{recipe.init} is a {pretrained.backbone}, not a {name}")
    mean, std = (pretrained.mean, pretrained.std) if pretrained else (IMAGENET_MEAN, IMAGENET_STD)
    defaults = {"shape": (typical_size(files.items),) * 2, "mean": mean, "std": std}
    preprocessing = recipe.inputs.over(defaults).model_copy(update={"reduced_decoding": True})
    if preprocessing.oblong or preprocessing.channels != "rgb":
        raise MonitorError(f"{name} takes square RGB images; give --size one side, no --channels")
    architecture = Architecture(backbone=name, classes=files.classes, preprocessing=preprocessing)
    network = architecture.build()
    if pretrained:
        network.backbone.load_state_dict(pretrained.weights)
    rate, steps = (FINE_TUNING_RATE, None) if pretrained else (SCRATCH_RATE, backbone.min_steps)
    return Start(architecture, network, rate, backbone.gains_from_bfloat16, steps)
