"""BYOL (Grill et al. 2020): predicting a momentum encoder's embedding, with no negatives."""

from typing import ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from monitor.imaging.views import ViewSettings
from monitor.models.network import PROJECTION_WIDTH, Outputs
from monitor.models.tasks.base import Task, TaskSettings
from monitor.models.tasks.momentum import MomentumEncoder

HIDDEN_WIDTH = 512


class _NormByHalf(nn.BatchNorm1d):
    """Batch norm that treats a batch's images and its views separately.

    If they were normalised together, telling images from views would be enough to lower the loss.
    """

    def forward(self, input: Tensor) -> Tensor:
        normalise = super().forward
        return (
            torch.cat(list(map(normalise, input.chunk(2)))) if self.training else normalise(input)
        )


class Byol(Task):
    """The BYOL task: predict the momentum encoder's embedding of an image's partner."""

    name: ClassVar[str] = "byol"
    views: ClassVar[ViewSettings] = ViewSettings(
        jitter=(0.4, 0.4, 0.2, 0.1), blur_chance=0.1, solarize_chance=0.2
    )

    def __init__(self, network: nn.Module, settings: TaskSettings) -> None:
        super().__init__(network, settings)
        self.target_encoder = MomentumEncoder(network, settings.mixed_precision)
        self.predictor = self.head(PROJECTION_WIDTH)

    @staticmethod
    def head(width: int) -> nn.Module:
        return nn.Sequential(
            nn.Linear(width, HIDDEN_WIDTH),
            _NormByHalf(HIDDEN_WIDTH),
            nn.ReLU(),
            nn.Linear(HIDDEN_WIDTH, PROJECTION_WIDTH),
        )

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # The target's head uses batch statistics too: only they stop the embeddings collapsing.
        for each in self.target_encoder.modules():
            if isinstance(each, _NormByHalf):
                each.train(mode)
        return self

    def loss(self, network: nn.Module, inputs: Tensor, outputs: Outputs) -> Tensor:
        predictions = functional.normalize(self.predictor(outputs.embeddings))
        targets: Tensor = self.target_encoder(network, inputs)
        return (predictions - targets).square().sum(1).mean()
