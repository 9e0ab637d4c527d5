"""Shifts in the lens, the sensor and the encoder."""

import io
import math

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from monitor.imaging import ops
from monitor.imaging.shifts.tools import blurred, spread

MAX_JPEG_SIDE = 65_500


def motion(images: Tensor, strength: float) -> Tensor:
    size = images.shape[-1]
    long, short = (ops.blurring(spread(images, s * size), size) for s in (0.16 * strength, 0))
    return ops.apply_separable(images, *((long, short) if torch.rand(()) < 0.5 else (short, long)))


def blur(images: Tensor, strength: float) -> Tensor:
    return blurred(images, spread(images, 0.12 * strength))


def resolution(images: Tensor, strength: float) -> Tensor:
    size = images.shape[-1]
    cells = round(size * (6 / size) ** strength)
    small = functional.interpolate(images, (cells, cells), mode="bilinear")
    return functional.interpolate(small, (size, size), mode="nearest-exact")


def noise(images: Tensor, strength: float) -> Tensor:
    return images + torch.randn_like(images) * ops.per_image(spread(images, 0.7 * strength))


def dead_pixels(images: Tensor, strength: float) -> Tensor:
    draw = torch.rand_like(images[:, :1])
    share = ops.per_image(spread(images, 0.2 * strength))
    return images.masked_fill(draw < share, 0).masked_fill(draw > 1 - share, 1)


def sharpness(images: Tensor, strength: float) -> Tensor:
    return images + 6 * strength * (images - blurred(images, spread(images, 0.03)))


def compression(images: Tensor, strength: float) -> Tensor:
    """Compress with real JPEG, encoding the whole batch as one tall picture."""
    pixels = ops.to_pixels(images)
    size = pixels.shape[1]
    parts = []
    for some in np.array_split(pixels, math.ceil(len(pixels) * size / MAX_JPEG_SIDE * 2)):
        file = io.BytesIO()
        Image.fromarray(some.reshape(-1, size, 3)).save(
            file, "JPEG", quality=round(60 ** (1 - strength))
        )
        parts.append(np.asarray(Image.open(file)).reshape(some.shape))
    return ops.to_images(np.concatenate(parts), images.device)
