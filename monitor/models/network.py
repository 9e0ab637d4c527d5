"""One backbone under a class head and a SimCLR head."""

import copy
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from monitor.imaging.decode import Preprocessing
from monitor.models.backbones import find_backbone

PROJECTION_WIDTH = 128


class Outputs(NamedTuple):
    logits: Tensor
    """(n, classes)"""
    embeddings: Tensor
    """(n, width), of unit length: the space in which views are matched."""


Model = Callable[[Tensor], Outputs]
"""All that scoring knows of a model. It takes images (n, 3, size, size) from 0 to 1."""


class Network(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, backbone: str, classes: int, preprocessing: Preprocessing) -> None:
        super().__init__()
        spec = find_backbone(backbone)
        hidden = max(spec.width, 256)
        self.backbone = spec.build(preprocessing.size)
        self.class_head = nn.Linear(spec.width, classes)
        self.simclr_head = nn.Sequential(
            nn.Linear(spec.width, hidden), nn.ReLU(), nn.Linear(hidden, PROJECTION_WIDTH)
        )
        for name, values in (("mean", preprocessing.mean), ("std", preprocessing.std)):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Outputs:
        normalised = (images - self.mean).div_(self.std)
        features = self.backbone(normalised.contiguous(memory_format=torch.channels_last))
        return Outputs(self.class_head(features), functional.normalize(self.simclr_head(features)))

    def place(self, device: torch.device) -> "Network":
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self

    def for_inference(self, device: torch.device) -> Model:
        """A copy on `device`, with each batch norm folded into the convolution before it."""
        network = copy.deepcopy(self).eval()
        for parent in list(network.modules()):
            for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                    setattr(parent, second, nn.Identity())
        return network.place(device)
