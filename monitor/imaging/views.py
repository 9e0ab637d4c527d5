"""SimCLR's random views (Chen et al. 2020), with other parameters for every image of a batch."""

import math
from typing import Annotated

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor
from torch.nn import functional

from monitor.imaging import ops

DRAWS = 13
"""How many uniform random numbers one view uses."""
BLUR_ABOVE_SIZE = 64
"""SimCLR leaves blur out for images as small as CIFAR's."""
MIN_CROP_AREA = 0.08
Fraction = Annotated[float, Field(ge=0, le=1)]


class ViewSettings(BaseModel):
    """How strongly SimCLR's views crop, recolour and blur an image."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    min_crop_area: float = Field(default=MIN_CROP_AREA, gt=0, le=1)
    max_crop_area: float = Field(default=1.0, gt=0, le=1)
    jitter: tuple[Fraction, Fraction, Fraction, Fraction] = (0.8, 0.8, 0.8, 0.2)
    """The largest change of brightness, contrast, saturation and hue."""
    colour_strength: float = Field(default=1.0, ge=0, le=1.25)
    """Multiplies `jitter`."""
    jitter_chance: Fraction = 0.8
    blur_chance: Fraction = 0.5
    solarize_chance: Fraction = 0
    halved: bool = False
    """Whether a view is half as wide as its image."""


def crop_areas(strength: float) -> tuple[float, float]:
    """Return the smallest and largest crop area, a and b, for a crop strength.

    Wang et al. 2022 define the strength as (1 - a) + (1 - b).
    """
    smallest = max(1 - strength, MIN_CROP_AREA)
    return smallest, min(2 - strength - smallest, 1)


def simclr_views(images: Tensor, draws: Tensor, settings: ViewSettings) -> Tensor:
    """Crop, flip, blur, jitter and grey each image. `draws` is (n, DRAWS), from 0 to 1."""
    geometry, colour = draws[:, :7], draws[:, 7:]
    images = functional.avg_pool2d(images, 2) if settings.halved else images
    views = _jitter(_crop(images, geometry, settings), colour, settings)
    if not settings.solarize_chance:
        return views
    # The low digits of the first draw serve as one more independent random number.
    solarized = ops.per_image((draws[:, 0] * 1024).frac() < settings.solarize_chance)
    return torch.where(solarized & (views > 0.5), 1 - views, views)


def nudged(images: Tensor, draws: Tensor) -> Tensor:
    """Zoom and shift each image too little to change its label. `draws` is (n, 3), from 0 to 1."""
    zoom, down, across = draws.unbind(1)
    extent = ops.between(0.9, 1.1, zoom)
    vertical, horizontal = (
        ops.resampling((1 - extent) / 2 + ops.between(-0.06, 0.06, move), extent, images.shape[-1])
        for move in (down, across)
    )
    return ops.apply_separable(images, vertical, horizontal)


def _crop(images: Tensor, draws: Tensor, settings: ViewSettings) -> Tensor:
    area, aspect, down, across, flip, blur, sigma = draws.unbind(1)
    size = images.shape[-1]
    area = ops.between(settings.min_crop_area, settings.max_crop_area, area)
    aspect = ops.between(math.log(3 / 4), math.log(4 / 3), aspect).exp()
    height, width = (area / aspect).sqrt().clamp(max=1), (area * aspect).sqrt().clamp(max=1)
    left, flipped = across * (1 - width), flip < 0.5
    vertical = ops.resampling(down * (1 - height), height, size)
    horizontal = ops.resampling(left + width * flipped, torch.where(flipped, -width, width), size)
    if size > BLUR_ABOVE_SIZE:
        blurred = blur < settings.blur_chance
        smooth = ops.blurring(ops.between(0.1, 2, sigma) * blurred * size / 224, size)
        vertical, horizontal = smooth @ vertical, smooth @ horizontal
    return ops.apply_separable(images, vertical, horizontal)


def _jitter(images: Tensor, draws: Tensor, settings: ViewSettings) -> Tensor:
    jittered, greyed = draws[:, 0] < settings.jitter_chance, draws[:, 1] < 0.2
    amounts = (2 * draws[:, 2:] - 1) * (settings.colour_strength * jittered[:, None])
    *changes, hue = (most * amounts[:, at] for at, most in enumerate(settings.jitter))
    brightness, contrast, saturation = ((1 + change).clamp(min=0) for change in changes)
    brightened = images.mul_(ops.per_image(brightness)).clamp_(max=1)
    return ops.recolour(brightened, contrast, saturation * ~greyed, hue)
