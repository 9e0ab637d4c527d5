"""The loss that training minimises: cross-entropy + λ · a self-supervised task's."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from monitor.imaging.views import DRAWS, nudged
from monitor.models.network import Network, Outputs
from monitor.models.tasks.base import Task


class Objective(nn.Module):
    """A network and its task as one module, which returns the training loss of a batch."""

    def __init__(
        self, network: nn.Module, task: Task, task_weight: float, *, with_labels: bool = True
    ) -> None:
        super().__init__()
        self.network, self.task = network, task
        self._task_weight, self._with_labels = task_weight, with_labels

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        """Return the batch's loss. Each image gets one partner, as it does when scored."""
        draws = torch.rand(len(images), 3 + DRAWS, device=images.device)
        inputs = torch.cat([nudged(images, draws[:, :3]), self.task.partners(images, draws[:, 3:])])
        with torch.autocast(images.device.type, torch.bfloat16, self.task.settings.mixed_precision):
            rough = self.network(inputs)
        outputs = Outputs(*(each.float() for each in rough))
        loss = self._task_weight * self.task.loss(self.network, inputs, outputs)
        if not self._with_labels:
            return loss
        return functional.cross_entropy(outputs.logits[: len(images)], labels) + loss

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # Frozen parts stay in eval mode, so that their batch statistics are frozen too.
        for part in self.network.children() if isinstance(self.network, Network) else ():
            if not any(each.requires_grad for each in part.parameters()):
                part.eval()
        return self
