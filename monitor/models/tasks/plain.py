"""No second task: the papers' single-task classifier."""

from typing import ClassVar

from torch import Tensor, nn

from monitor.models.network import Outputs
from monitor.models.tasks.base import Task


class NoTask(Task):
    """The empty task: it adds no partners and no loss, so training is on labels alone."""

    name: ClassVar[str] = "none"
    contrastive: ClassVar[bool] = False

    def partners(self, images: Tensor, draws: Tensor) -> Tensor:
        return images[:0]

    def loss(self, network: nn.Module, inputs: Tensor, outputs: Outputs) -> Tensor:
        return inputs.new_zeros(())
