"""SimCLR (Chen et al. 2020): an image's own view against the rest of the batch."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from monitor.models.network import Outputs
from monitor.models.tasks.base import Task

TEMPERATURE = 0.07


class SimClr(Task):
    """The SimCLR task: pick out an image's own view from the rest of the batch."""

    name: ClassVar[str] = "simclr"
    temperature: ClassVar[float] = TEMPERATURE

    def loss(self, network: nn.Module, inputs: Tensor, outputs: Outputs) -> Tensor:
        return info_nce(outputs.embeddings, self.settings.temperature)


def info_nce(embeddings: Tensor, temperature: float = TEMPERATURE) -> Tensor:
    """Return InfoNCE over (2n, width) unit vectors, where rows i and n + i show one image."""
    rows = torch.arange(len(embeddings), device=embeddings.device)
    similarity = (embeddings @ embeddings.T / temperature).masked_fill(
        rows[:, None] == rows, -torch.inf
    )
    return functional.cross_entropy(similarity, rows.roll(len(embeddings) // 2))
