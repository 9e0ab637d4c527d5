"""Feature extractors: normalised images (n, 3, size, size) to features (n, width)."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from torch import nn

from monitor.common.errors import MonitorError
from monitor.models.cifar_networks import DENSENET_WIDTH, RESNET_WIDTH, cifar_resnet, densenet40


@dataclass(frozen=True)
class Backbone:
    """One of our own architectures: how to build it, and its defaults for training."""

    build: Callable[[int], nn.Module]
    """Builds the module for an input size."""
    width: int
    min_steps: int = 300
    """Optimiser steps that it needs from scratch, however few the images."""
    learning_rate: float = 4e-3
    """The peak rate for training from scratch."""
    gains_from_bfloat16: bool = True


def _lenet5(size: int) -> nn.Module:
    side = (size // 2 - 4) // 2
    shrink = max(1, side // 5)
    return nn.Sequential(
        *(nn.Conv2d(3, 6, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(6, 16, 5), nn.MaxPool2d(2 * shrink), nn.ReLU()),
        nn.Flatten(),
        *(nn.Linear(16 * (side // shrink) ** 2, 120), nn.ReLU()),
        *(nn.Linear(120, 84), nn.ReLU()),
    )


def _resnet(name: str, size: int) -> nn.Module:
    # Importing torchvision takes seconds, which LeNet-5 need not pay.
    from torchvision.models import get_model

    layers = OrderedDict(get_model(name).named_children())
    layers["fc"] = nn.Flatten()
    if size <= 64:
        # Small images would shrink to one pixel. No weights change, so pretrained ones still fit.
        del layers["maxpool"]
    return nn.Sequential(layers)


def _vgg(configuration: str, size: int) -> nn.Module:
    """Build a VGG as is usual for CIFAR: with batch norm, and pooling for the dense layers."""
    from torchvision.models import vgg

    layers = vgg.make_layers(vgg.cfgs[configuration], batch_norm=True)
    for layer in layers:
        if isinstance(layer, nn.MaxPool2d):
            # Five halvings would leave nothing of an image under 32 px.
            layer.ceil_mode = True
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


BACKBONES: Mapping[str, Backbone] = {
    "lenet5": Backbone(_lenet5, width=84, min_steps=2000, gains_from_bfloat16=False),
    "densenet40": Backbone(densenet40, DENSENET_WIDTH),
    "resnet18": Backbone(partial(_resnet, "resnet18"), width=512),
    "resnet34": Backbone(partial(_resnet, "resnet34"), width=512),
    "resnet50": Backbone(partial(_resnet, "resnet50"), width=2048, learning_rate=2e-3),
    "resnet26": Backbone(partial(cifar_resnet, 26), RESNET_WIDTH),
    "resnet44": Backbone(partial(cifar_resnet, 44), RESNET_WIDTH),
    "vgg11": Backbone(partial(_vgg, "A"), width=512, learning_rate=1e-3),
    "vgg19": Backbone(partial(_vgg, "E"), width=512, learning_rate=1e-3),
}


def find_backbone(name: str) -> Backbone:
    """Look up a backbone by name. The papers' spellings work too: ResNet-18, DenseNet-40-12."""
    key = name.lower().replace("-", "").replace("_", "").replace("densenet4012", "densenet40")
    if key not in BACKBONES:
        raise MonitorError(f"unknown backbone {name!r}; choose from {', '.join(BACKBONES)}")
    return BACKBONES[key]
