"""Feature extractors: normalised images (n, 3, size, size) to features (n, width)."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from torch import nn

from monitor.errors import MonitorError


@dataclass(frozen=True)
class Backbone:
    build: Callable[[int], nn.Module]
    """From the input size."""
    width: int
    min_steps: int
    """Optimiser steps that it needs from scratch, however few the images."""
    gains_from_bfloat16: bool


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


def _resnet18(size: int) -> nn.Module:
    # Importing torchvision takes seconds, which LeNet-5 need not pay.
    from torchvision.models import resnet18

    layers = OrderedDict(resnet18().named_children())
    layers["fc"] = nn.Flatten()
    if size <= 64:
        # Small images would shrink to one pixel. No weights change, so pretrained ones still fit.
        del layers["maxpool"]
    return nn.Sequential(layers)


BACKBONES: Mapping[str, Backbone] = {
    "lenet5": Backbone(_lenet5, width=84, min_steps=2000, gains_from_bfloat16=False),
    "resnet18": Backbone(_resnet18, width=512, min_steps=300, gains_from_bfloat16=True),
}


def find_backbone(name: str) -> Backbone:
    if name not in BACKBONES:
        raise MonitorError(f"unknown backbone {name!r}; choose from {', '.join(BACKBONES)}")
    return BACKBONES[name]
