"""Shifts in light, weather and tone."""

import torch
from torch import Tensor
from torch.nn import functional

from monitor.imaging import ops
from monitor.imaging.shifts.tools import affine, blurred, clouds, signed, spread


def polarity(images: Tensor, strength: float) -> Tensor:
    inverted = torch.rand(len(images), device=images.device) < strength
    return torch.where(ops.per_image(inverted), 1 - images, images)


def solarize(images: Tensor, strength: float) -> Tensor:
    return torch.where(images > 1 - ops.per_image(spread(images, strength)), 1 - images, images)


def posterize(images: Tensor, strength: float) -> Tensor:
    steps = round(12 ** (1 - strength))
    return (blurred(images, spread(images, 0.02 * strength)) * steps).round() / steps


def rain(images: Tensor, strength: float) -> Tensor:
    size = images.shape[-1]
    across = min(size, 64)
    drops = torch.rand(len(images), 1, across // 4, across, device=images.device) < 0.3 * strength
    streaks = functional.interpolate(drops.float(), (size, size), mode="bilinear")
    return images + 0.9 * affine(streaks, turn=0.4) * (1 - images)


def fog(images: Tensor, strength: float) -> Tensor:
    density = (1.3 * strength * (0.3 + clouds(images, 4, channels=1))).clamp(max=0.93)
    return images + density * (0.8 - images)


def shadows(images: Tensor, strength: float) -> Tensor:
    return images * (1 - 1.6 * strength * clouds(images, 3, channels=1)).clamp(min=0.05)


def autocontrast(images: Tensor, strength: float) -> Tensor:
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    return ((images - low) / (high - low).clamp(min=0.01) - 0.5) * (1 + 2 * strength) + 0.5


def colour(images: Tensor, strength: float) -> Tensor:
    saturation = 1 + signed(images, strength)
    shifted = ops.recolour(
        images, torch.ones_like(saturation), saturation, signed(images, strength / 2)
    )
    return shifted.lerp(clouds(images, 1), 0.6 * strength)


def contrast(images: Tensor, strength: float) -> Tensor:
    factor = spread(images, -3 * strength).exp()
    return ops.recolour(images, factor, torch.ones_like(factor), torch.zeros_like(factor))


def brightness(images: Tensor, strength: float) -> Tensor:
    return images + ops.per_image(spread(images, 0.9 * strength))


def darkness(images: Tensor, strength: float) -> Tensor:
    return images * ops.per_image(spread(images, -3 * strength).exp())
