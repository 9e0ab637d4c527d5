"""MoCo (He et al. 2020; v2: Chen et al. 2020): an image's own key against a queue of older ones."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from monitor.imaging.views import ViewSettings
from monitor.models.network import PROJECTION_WIDTH, Outputs
from monitor.models.tasks.base import Task, TaskSettings
from monitor.models.tasks.momentum import MomentumEncoder

MAX_QUEUE = 4096


class _MoCo(Task):
    queue: Tensor

    def __init__(self, network: nn.Module, settings: TaskSettings) -> None:
        super().__init__(network, settings)
        self.key_encoder = MomentumEncoder(network, settings.mixed_precision)
        # In a longer queue, an image would meet its own earlier keys as negatives.
        keys = torch.randn(min(MAX_QUEUE, settings.images), PROJECTION_WIDTH)
        self.register_buffer("queue", functional.normalize(keys))

    def loss(self, network: nn.Module, inputs: Tensor, outputs: Outputs) -> Tensor:
        queries, keys = outputs.embeddings, self.key_encoder(network, inputs)
        # The backward pass needs the queue as it was.
        negatives = self.queue.clone()
        self.queue.copy_(torch.cat([keys, negatives])[: len(negatives)])
        similarity = torch.cat([(queries * keys).sum(1, keepdim=True), queries @ negatives.T], 1)
        return -(similarity / self.settings.temperature).log_softmax(1)[:, 0].mean()


class MoCoV1(_MoCo):
    """MoCo v1, with a linear projection head and no blur."""

    name: ClassVar[str] = "moco-v1"
    temperature: ClassVar[float] = 0.07
    views: ClassVar[ViewSettings] = ViewSettings(
        min_crop_area=0.2, jitter=(0.4, 0.4, 0.4, 0.4), jitter_chance=1, blur_chance=0
    )

    @staticmethod
    def head(width: int) -> nn.Module:
        return nn.Linear(width, PROJECTION_WIDTH)


class MoCoV2(_MoCo):
    """MoCo v2, with a two-layer projection head, blur and a higher temperature."""

    name: ClassVar[str] = "moco-v2"
    temperature: ClassVar[float] = 0.2
    views: ClassVar[ViewSettings] = ViewSettings(min_crop_area=0.2, jitter=(0.4, 0.4, 0.4, 0.1))
