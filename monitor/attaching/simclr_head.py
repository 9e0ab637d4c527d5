"""Training the SimCLR head on a model's frozen features."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from monitor.common.progress import progress_bar
from monitor.datasets.decoded import Dataset, Indices
from monitor.imaging.ops import to_images
from monitor.imaging.views import DRAWS, simclr_views
from monitor.inference.lanes import Lanes
from monitor.inference.passes import Passes
from monitor.inference.runtime_choice import choose_runtime
from monitor.models.classifier import Classifier
from monitor.models.tasks.simclr import info_nce

VIEWS, STEPS, BATCH_SIZE = 2, 400, 128
MAX_IMAGES, MAX_PIXELS = 5000, 600 * 224**2


def train_simclr_head(classifier: Classifier, data: Dataset, device: torch.device) -> None:
    """Train the head in place, on features computed once: the model runs three times an image."""
    clean, *augmented = _features(
        Lanes(choose_runtime(classifier, None, device, rotations=False)), data
    )
    fit_simclr_head(classifier.network.simclr_head, clean, torch.stack(augmented))


def fit_simclr_head(head: nn.Module, clean: Tensor, positives: Tensor) -> None:
    """Train a head on images' features (n, width) and their views' (views, n, width)."""
    head.train()
    assert isinstance(head, nn.Sequential)
    optimiser = torch.optim.AdamW(head.parameters(), 1e-3, weight_decay=0.05)
    for _ in range(STEPS):
        rows = torch.randperm(len(clean))[:BATCH_SIZE]
        pairs = torch.cat([clean[rows], positives[torch.randint_like(rows, len(positives)), rows]])
        # Dropout stands in for the fresh views that full training would draw.
        embeddings = nn.Sequential(head[0], nn.Dropout(0.2), head[1])(pairs)
        optimiser.zero_grad()
        info_nce(functional.normalize(embeddings)).backward()
        optimiser.step()
    head.eval()


def _features(lanes: Lanes, data: Dataset) -> Tensor:
    """Return the features of the images and of their views, as (1 + VIEWS, images, width)."""
    count = min(len(data), MAX_IMAGES, MAX_PIXELS // data.size**2)
    draws = torch.rand(VIEWS, count, DRAWS)

    @torch.no_grad()
    def features(passes: Passes, rows: Indices) -> Tensor:
        images = to_images(data.pixels(rows), passes.device)
        views = [simclr_views(images, each, passes.views) for each in draws[:, rows].to(images)]
        return torch.stack([passes.in_use.model(each).features.cpu() for each in (images, *views)])

    parts, step = [], lanes.batch_size
    with progress_bar("Training the SimCLR head", count, "image") as bar:
        for part in lanes.map(features, np.split(np.arange(count), range(step, count, step))):
            parts.append(part)
            bar.update(part.shape[1])
    return torch.cat(parts, 1)
