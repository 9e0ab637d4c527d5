"""Training the SimCLR head on a model's frozen features."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from monitor.dataset import Dataset
from monitor.imaging.ops import to_images
from monitor.imaging.views import DRAWS, ViewSettings, simclr_views
from monitor.models.attached import Attached
from monitor.models.device import batch_size_for
from monitor.models.network import Model, Network
from monitor.models.tasks.simclr import info_nce
from monitor.progress import progress_bar

VIEWS, STEPS, BATCH_SIZE = 2, 400, 128
MAX_IMAGES, MAX_PIXELS = 5000, 600 * 224**2


def train_simclr_head(
    network: Network | Attached, data: Dataset, views: ViewSettings, device: torch.device
) -> None:
    """The features are computed once, so the model runs three times an image and no more."""
    ready = network.ready_on(device)
    model = ready.for_views(device) if isinstance(ready, Attached) else ready
    clean, *augmented = _features(model, data, views, device)
    head, positives = network.simclr_head.train(), torch.stack(augmented)
    assert isinstance(head, nn.Sequential)
    optimiser = torch.optim.AdamW(head.parameters(), 1e-3, weight_decay=0.05)
    for _ in range(STEPS):
        rows = torch.randperm(len(clean))[:BATCH_SIZE]
        pairs = torch.cat([clean[rows], positives[torch.randint_like(rows, VIEWS), rows]])
        # Dropout stands in for the fresh views that full training would draw.
        embeddings = nn.Sequential(head[0], nn.Dropout(0.2), head[1])(pairs)
        optimiser.zero_grad()
        info_nce(functional.normalize(embeddings)).backward()
        optimiser.step()
    head.eval()


@torch.no_grad()
def _features(model: Model, data: Dataset, views: ViewSettings, device: torch.device) -> Tensor:
    """(1 + VIEWS, images, width)"""
    count = min(len(data), MAX_IMAGES, MAX_PIXELS // data.size**2)
    step, parts = batch_size_for(device, data.size), []
    with progress_bar("Training the SimCLR head", count, "image") as bar:
        for start in range(0, count, step):
            images = to_images(data.pixels(np.arange(start, min(start + step, count))), device)
            draws = torch.rand(VIEWS, len(images), DRAWS).to(device)
            versions = [images, *(simclr_views(images, each, views) for each in draws)]
            parts.append(torch.stack([model(each).features.cpu() for each in versions]))
            bar.update(len(images))
    return torch.cat(parts, 1)
