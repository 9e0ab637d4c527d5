"""SimCLR's random views (Chen et al. 2020), with other parameters for every image of a batch."""

import math

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from monitor.imaging import ops

DRAWS = 13
"""Uniform numbers that one view uses."""
BLUR_ABOVE_SIZE = 64
"""SimCLR leaves blur out for images as small as CIFAR's."""


class ViewSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    min_crop_area: float = Field(default=0.08, gt=0, le=1)
    colour_strength: float = Field(default=1.0, ge=0, le=1.25)


def simclr_views(images: Tensor, draws: Tensor, settings: ViewSettings) -> Tensor:
    """Crop, flip, blur, colour jitter and greying. `draws` is (n, DRAWS), from 0 to 1."""
    geometry, colour = draws[:, :7], draws[:, 7:]
    return _jitter(
        _crop(images, geometry, settings.min_crop_area), colour, settings.colour_strength
    )


def nudged(images: Tensor, draws: Tensor) -> Tensor:
    """A small zoom and shift that keeps any label true. `draws` is (n, 3), from 0 to 1."""
    zoom, down, across = draws.unbind(1)
    extent = ops.between(0.9, 1.1, zoom)
    vertical, horizontal = (
        ops.resampling((1 - extent) / 2 + ops.between(-0.06, 0.06, move), extent, images.shape[-1])
        for move in (down, across)
    )
    return ops.apply_separable(images, vertical, horizontal)


def _crop(images: Tensor, draws: Tensor, min_area: float) -> Tensor:
    area, aspect, down, across, flip, blur, sigma = draws.unbind(1)
    size = images.shape[-1]
    area = ops.between(min_area, 1, area)
    aspect = ops.between(math.log(3 / 4), math.log(4 / 3), aspect).exp()
    height, width = (area / aspect).sqrt().clamp(max=1), (area * aspect).sqrt().clamp(max=1)
    left, flipped = across * (1 - width), flip < 0.5
    vertical = ops.resampling(down * (1 - height), height, size)
    horizontal = ops.resampling(left + width * flipped, torch.where(flipped, -width, width), size)
    if size > BLUR_ABOVE_SIZE:
        smooth = ops.blurring(ops.between(0.1, 2, sigma) * (blur < 0.5) * size / 224, size)
        vertical, horizontal = smooth @ vertical, smooth @ horizontal
    return ops.apply_separable(images, vertical, horizontal)


def _jitter(images: Tensor, draws: Tensor, strength: float) -> Tensor:
    jittered, greyed = draws[:, 0] < 0.8, draws[:, 1] < 0.2
    amounts = (2 * draws[:, 2:] - 1) * (strength * jittered[:, None])
    brightness, contrast, saturation = (1 + 0.8 * amounts[:, :3]).unbind(1)
    brightened = images.mul_(ops.per_image(brightness)).clamp_(max=1)
    return ops.recolour(brightened, contrast, saturation * ~greyed, 0.2 * amounts[:, 3])
