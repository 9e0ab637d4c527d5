"""SimCLR (Chen et al. 2020) as a second task beside classification."""

import torch
from torch import Tensor
from torch.nn import functional

from monitor.imaging.views import DRAWS, ViewSettings, nudged, simclr_views
from monitor.models.network import Model

TEMPERATURE = 0.07
SIMCLR_WEIGHT = 0.5
"""The paper's λ. It states no value."""


def joint_loss(
    network: Model, settings: ViewSettings, mixed_precision: bool, images: Tensor, labels: Tensor
) -> Tensor:
    """Cross-entropy + λ·InfoNCE. An image is paired with one view of it, as it is when scored."""
    draws = torch.rand(len(images), 3 + DRAWS, device=images.device)
    clean, views = nudged(images, draws[:, :3]), simclr_views(images, draws[:, 3:], settings)
    with torch.autocast(images.device.type, torch.bfloat16, enabled=mixed_precision):
        outputs = network(torch.cat([clean, views]))
    classification = functional.cross_entropy(outputs.logits[: len(images)].float(), labels)
    return classification + SIMCLR_WEIGHT * info_nce(outputs.embeddings.float())


def info_nce(embeddings: Tensor, temperature: float = TEMPERATURE) -> Tensor:
    """InfoNCE over (2n, width) unit vectors, where rows i and n + i show the same image."""
    rows = torch.arange(len(embeddings), device=embeddings.device)
    similarity = (embeddings @ embeddings.T / temperature).masked_fill(
        rows[:, None] == rows, -torch.inf
    )
    return functional.cross_entropy(similarity, rows.roll(len(embeddings) // 2))
