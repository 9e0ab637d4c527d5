"""Rotation prediction (Gidaris et al. 2018), as Deng, Gould and Zheng (2021) use it."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from monitor.imaging.views import nudged
from monitor.models.network import Outputs
from monitor.models.tasks.base import Task, TaskSettings

TURNS = 4


class Rotation(Task):
    """The rotation task: predict by how many quarter turns an image was rotated."""

    name: ClassVar[str] = "rotation"
    contrastive: ClassVar[bool] = False

    def __init__(self, network: nn.Module, settings: TaskSettings) -> None:
        super().__init__(network, settings)
        self.rotation_head = nn.Linear(settings.width, TURNS)

    def partners(self, images: Tensor, draws: Tensor) -> Tensor:
        """Rotate image i by i quarter turns. Batches are shuffled, so its turn is random."""
        # Nudged first, or MNIST's digits would give their turn away by how they are centred.
        moved, partners = nudged(images, draws[:, :3]), torch.empty_like(images)
        for turns in range(TURNS):
            partners[turns::TURNS] = turned(moved[turns::TURNS], turns)
        return partners

    def loss(self, network: nn.Module, inputs: Tensor, outputs: Outputs) -> Tensor:
        features = outputs.features[len(inputs) // 2 :]
        turns = torch.arange(len(features), device=features.device) % TURNS
        return functional.cross_entropy(self.rotation_head(features), turns)


def turned(images: Tensor, quarter_turns: int) -> Tensor:
    return images.rot90(quarter_turns, (2, 3))
