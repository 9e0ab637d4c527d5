"""The training loop: cross-entropy + λ·InfoNCE on one shared backbone."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from monitor.dataset import Dataset
from monitor.errors import MonitorError
from monitor.imaging.ops import to_images
from monitor.imaging.views import DRAWS, ViewSettings, nudged, simclr_views
from monitor.models.network import Network
from monitor.models.simclr import info_nce
from monitor.progress import progress_bar

SIMCLR_WEIGHT = 0.5
"""The paper's λ. It states no value."""


def training_batch_size(size: int) -> int:
    return 128 if size <= 64 else 32


def fit(
    network: Network,
    data: Dataset,
    *,
    epochs: int,
    learning_rate: float,
    device: torch.device,
    mixed_precision: bool,
) -> None:
    """Train in place. Randomness comes from torch's global generator."""
    network.place(device).train()
    batches = math.ceil(len(data) / training_batch_size(data.store.shape[1]))
    steps = epochs * batches
    optimiser = torch.optim.AdamW(network.parameters(), learning_rate, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (0.1 * steps + 1), 1 - step / steps)
    )
    with progress_bar("Training", steps, "step") as bar:
        for epoch in range(1, epochs + 1):
            total = torch.zeros((), device=device)
            for chosen in torch.randperm(len(data)).tensor_split(batches):
                images = to_images(data.pixels(chosen.numpy()), device)
                labels = torch.from_numpy(data.labels[chosen.numpy()]).to(device)
                loss = _loss(network, images, labels, mixed_precision)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                schedule.step()
                total += loss.detach()
                bar.update()
            if not total.isfinite():
                raise MonitorError(f"training diverged in epoch {epoch}; try another --seed")
            bar.set_postfix(epoch=f"{epoch}/{epochs}", loss=float(total) / batches, refresh=False)
    network.eval()


def _loss(network: Network, images: Tensor, labels: Tensor, mixed_precision: bool) -> Tensor:
    """Each image is paired with one view of itself, as it will be when it is scored."""
    draws = torch.rand(len(images), 3 + DRAWS, device=images.device)
    clean, views = nudged(images, draws[:, :3]), simclr_views(images, draws[:, 3:], ViewSettings())
    with torch.autocast(images.device.type, torch.bfloat16, enabled=mixed_precision):
        logits, embeddings = network(torch.cat([clean, views]))
    classification = functional.cross_entropy(logits[: len(images)].float(), labels)
    return classification + SIMCLR_WEIGHT * info_nce(embeddings.float())
