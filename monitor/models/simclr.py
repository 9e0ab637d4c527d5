"""The SimCLR loss (Chen et al. 2020)."""

import torch
from torch import Tensor
from torch.nn import functional

TEMPERATURE = 0.07


def info_nce(embeddings: Tensor, temperature: float = TEMPERATURE) -> Tensor:
    """InfoNCE over (2n, width) unit vectors, where rows i and n + i show the same image."""
    rows = torch.arange(len(embeddings), device=embeddings.device)
    similarity = (embeddings @ embeddings.T / temperature).masked_fill(
        rows[:, None] == rows, -torch.inf
    )
    return functional.cross_entropy(similarity, rows.roll(len(embeddings) // 2))
