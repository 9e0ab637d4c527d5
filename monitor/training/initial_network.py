"""The network that training starts from: one of ours, or the user's."""

import logging
from dataclasses import dataclass

from monitor.attaching import fine_tuning
from monitor.common.errors import MonitorError
from monitor.datasets.decoded import typical_size
from monitor.datasets.labelled import LabelledFiles
from monitor.imaging.preprocessing import IMAGENET_MEAN, IMAGENET_STD
from monitor.models.adapters.runner import Request
from monitor.models.attached import Attached
from monitor.models.backbones import find_backbone
from monitor.models.classifier import Architecture
from monitor.models.network import Network
from monitor.models.pretrained import fetch_pretrained, is_our_backbone
from monitor.training.recipe import Recipe

log = logging.getLogger(__name__)

FINE_TUNING_RATE = 1e-3
"""The learning rate for batches of 32. It grows with the root of the batch size."""


@dataclass(frozen=True)
class InitialNetwork:
    """A network before training, with the training defaults that suit it."""

    architecture: Architecture
    network: Network | Attached
    learning_rate: float
    gains_from_bfloat16: bool = True
    min_steps: int | None = None
    """The fewest steps that it needs from scratch, or None if it has been trained before."""


def initial_network(files: LabelledFiles, recipe: Recipe) -> InitialNetwork:
    """Build or open the network that `recipe` names."""
    if not recipe.init or (is_our_backbone(recipe.init) and not recipe.weights):
        return _our_backbone(files, recipe)
    if recipe.backbone:
        raise MonitorError(f"{recipe.init} is its own architecture; leave --backbone out")
    if recipe.pretrain:
        raise MonitorError(f"--pretrain needs a --backbone; it cannot be used with {recipe.init}")
    request = Request(recipe.init, recipe.weights, recipe.trust_code, recipe.offline)
    architecture, network = fine_tuning.start_from(request, files, recipe.inputs)
    architecture = architecture.model_copy(update={"task": recipe.task, "views": recipe.views()})
    log.info("Preprocessing: %s", architecture.preprocessing)
    return InitialNetwork(architecture, network, fine_tuning.learning_rate(network))


def _our_backbone(files: LabelledFiles, recipe: Recipe) -> InitialNetwork:
    pretrained = fetch_pretrained(recipe.init, offline=recipe.offline) if recipe.init else None
    name = recipe.backbone or (pretrained.backbone if pretrained else "lenet5")
    backbone = find_backbone(name)
    if pretrained and find_backbone(pretrained.backbone) is not backbone:
        raise MonitorError(f"{recipe.init} is a {pretrained.backbone}, not a {name}")
    mean, std = (pretrained.mean, pretrained.std) if pretrained else (IMAGENET_MEAN, IMAGENET_STD)
    defaults = {"shape": (typical_size(files.items),) * 2, "mean": mean, "std": std}
    preprocessing = recipe.inputs.over(defaults).model_copy(update={"reduced_decoding": True})
    if preprocessing.oblong or preprocessing.channels != "rgb":
        raise MonitorError(f"{name} takes square RGB images; give --size one side, no --channels")
    architecture = Architecture(
        backbone=name,
        classes=files.classes,
        preprocessing=preprocessing,
        task=recipe.task,
        views=recipe.views(),
    )
    network = architecture.build()
    if pretrained:
        network.backbone.load_state_dict(pretrained.weights)
        return InitialNetwork(architecture, network, FINE_TUNING_RATE, backbone.gains_from_bfloat16)
    return InitialNetwork(
        architecture,
        network,
        backbone.learning_rate,
        backbone.gains_from_bfloat16,
        backbone.min_steps,
    )
