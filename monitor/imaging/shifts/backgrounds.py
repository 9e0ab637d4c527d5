"""Puts patches of photos behind images that are light figures on black, such as digits."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from monitor.common.errors import MonitorError
from monitor.imaging import ops
from monitor.imaging.loading import load_batches
from monitor.imaging.preprocessing import Pixels, Preprocessing
from monitor.imaging.shifts.tools import sample
from monitor.sources.item import Item

PHOTOS = Preprocessing(size=128, resize=128)
MAX_PHOTOS, MIN_PATCH, MAX_PATCH = 1000, 0.1, 0.5


def load_photos(items: Sequence[Item]) -> Pixels:
    """Decode the background photos. With no items, use the two that come with scikit-learn."""
    if not items:
        from sklearn.datasets import load_sample_images

        return np.array([PHOTOS.fit(Image.fromarray(each)) for each in load_sample_images().images])
    chosen = items[:: -(-len(items) // MAX_PHOTOS)]
    photos = np.concatenate([batch.pixels for batch in load_batches(chosen, PHOTOS, 64)])
    if not len(photos):
        raise MonitorError(f"none of the background photos could be read, such as {items[0].key}")
    return photos


def on_photos(images: Tensor, photos: Pixels, visibility: float) -> Tensor:
    """Put a random patch of a photo behind each image. It shows where the image is dark."""
    draws = torch.rand(len(images), 3, device=images.device)
    side, zero = ops.between(MIN_PATCH, MAX_PATCH, draws[:, 0]), 0 * draws[:, 0]
    across, down = ((2 * draws[:, 1:] - 1) * (1 - side[:, None])).unbind(1)
    crop = torch.stack([side, zero, across, zero, side, down], 1).view(-1, 2, 3)
    grid = functional.affine_grid(crop, list(images.shape), align_corners=False)
    chosen = photos[torch.randint(len(photos), (len(images),)).numpy()]
    patches = sample(torch.from_numpy(chosen).to(images.device).movedim(3, 1).float(), grid) / 255
    return images + visibility * (1 - images) * patches
