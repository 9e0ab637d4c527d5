"""One backbone under a class head and a SimCLR head."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from monitor.imaging.preprocessing import Preprocessing
from monitor.models.backbones import find_backbone
from monitor.models.device import for_inference
from monitor.models.weights import WEIGHTS, weights_file

PROJECTION_WIDTH = 128


class Outputs(NamedTuple):
    """What a model returns for a batch of images."""

    logits: Tensor
    """(n, classes)"""
    embeddings: Tensor
    """(n, width), of unit length: the space in which views are matched."""
    features: Tensor
    """(n, width): what the class head sees."""


Model = Callable[[Tensor], Outputs]
"""All that scoring knows of a model. It takes images (n, 3, size, size) from 0 to 1."""


def projection_head(width: int) -> nn.Module:
    hidden = min(max(width, 256), 512)
    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, PROJECTION_WIDTH))


def frozen_features_head(width: int) -> nn.Module:
    """Build a projection head that first normalises frozen features, which may have any scale."""
    return nn.Sequential(nn.BatchNorm1d(width, eps=1e-3), projection_head(width))


class Network(nn.Module):
    """Our own classifier: a backbone, with a class head and a SimCLR head on its features."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        backbone: str,
        classes: int,
        preprocessing: Preprocessing,
        head: Callable[[int], nn.Module] = projection_head,
    ) -> None:
        super().__init__()
        spec = find_backbone(backbone)
        self.backbone = spec.build(preprocessing.size)
        self.class_head = nn.Linear(spec.width, classes)
        self.simclr_head = head(spec.width)
        for name, values in (("mean", preprocessing.mean), ("std", preprocessing.std)):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Outputs:
        features = self.backbone((images - self.mean).div_(self.std)).float()
        embeddings = functional.normalize(self.simclr_head(features))
        return Outputs(self.class_head(features), embeddings, features)

    @property
    def trunk(self) -> nn.Module:
        return self.backbone

    def ready_on(self, device: torch.device) -> "Network":
        return for_inference(self, device)

    def files(self) -> dict[str, bytes]:
        return {WEIGHTS: weights_file(self)}
