"""The classifiers that the benchmark monitors: strong and weak, CNNs and a transformer."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import timm
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.field.images import CPU
from monitor.datasets.decoded import Dataset
from monitor.imaging.preprocessing import IMAGENET_MEAN, IMAGENET_STD
from monitor.imaging.views import nudged
from monitor.inference.signals import Floats
from monitor.models.backbones import find_backbone
from monitor.models.device import has_fast_bfloat16
from monitor.models.training_loop import fit

RESNET, TRANSFORMER, LENET = "resnet18.a1_in1k", "deit_tiny_patch16_224.fb_in1k", "lenet5"
MIN_PRETRAINED_SIZE, LENET_SIZE = 64, 32


@dataclass(frozen=True)
class Kind:
    """A backbone, and for how long it is trained. With no steps, only a linear head is."""

    name: str
    backbone: str
    steps: int = 0
    learning_rate: float = 0


KINDS = (
    Kind("tuned-resnet", RESNET, 120, 1.5e-3),
    Kind("frozen-resnet", RESNET),
    Kind("frozen-transformer", TRANSFORMER),
    Kind("lenet", LENET, 1200, 3e-3),
)
STRONG = Kind("strong-resnet", RESNET, 700, 1.5e-3)
"""It learns from all of a source's images, as far as its steps go."""


class Trunk(nn.Module):
    """A backbone that takes images from 0 to 1, of any size."""

    def __init__(self, backbone: str, size: int) -> None:
        super().__init__()
        self.size = LENET_SIZE if backbone == LENET else max(size, MIN_PRETRAINED_SIZE)
        if backbone == LENET:
            self.body = find_backbone(LENET).build(self.size)
        else:
            sized = {"img_size": self.size} if backbone == TRANSFORMER else {}
            self.body = timm.create_model(backbone, pretrained=True, num_classes=0, **sized)  # type: ignore[arg-type]

    def resize(self, images: Tensor) -> Tensor:
        if images.shape[-1] == self.size:
            return images
        return functional.interpolate(images, self.size, mode="bilinear", antialias=True)

    def forward(self, resized: Tensor) -> Tensor:
        mean, std = resized.new_tensor([IMAGENET_MEAN, IMAGENET_STD]).view(2, 3, 1, 1)
        features: Tensor = self.body((resized - mean) / std)
        return features


@cache
def frozen_trunk(backbone: str, size: int) -> Trunk:
    return Trunk(backbone, size).eval()


def train_whole(kind: Kind, data: Dataset, classes: int) -> tuple[Trunk, nn.Linear]:
    """Trains with cross-entropy alone, as a user who later attaches the model would."""
    torch.manual_seed(0)
    trunk = Trunk(kind.backbone, data.size)
    head = nn.Linear(trunk.eval()(torch.zeros(1, 3, trunk.size, trunk.size)).shape[1], classes)
    mixed_precision = kind.backbone != LENET and has_fast_bfloat16(CPU)

    def loss(images: Tensor, labels: Tensor) -> Tensor:
        images = nudged(trunk.resize(images), torch.rand(len(images), 3))
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed_precision):
            features = trunk(images.contiguous(memory_format=torch.channels_last))
        return functional.cross_entropy(head(features.float()), labels)

    fit(
        nn.ModuleList([trunk, head]),
        loss,
        data,
        title=kind.name,
        steps=kind.steps,
        batch_size=32,
        learning_rate=kind.learning_rate,
        device=CPU,
    )
    return trunk, head


def linear_probe(features: Floats, labels: np.ndarray, classes: int) -> nn.Linear:
    """Fits a head on frozen features. It never predicts a class that has no images."""
    scale = features.std()
    model = LogisticRegression(C=0.1, max_iter=200).fit(features / scale, labels)
    weights, bias = np.zeros((classes, features.shape[1])), np.full(classes, -30.0)
    if len(model.classes_) == 2:
        weights[model.classes_] = [-model.coef_[0] / 2, model.coef_[0] / 2]
        bias[model.classes_] = [-model.intercept_[0] / 2, model.intercept_[0] / 2]
    else:
        weights[model.classes_], bias[model.classes_] = model.coef_, model.intercept_
    head = nn.Linear(features.shape[1], classes)
    head.load_state_dict({"weight": torch.tensor(weights / scale), "bias": torch.tensor(bias)})
    return head
