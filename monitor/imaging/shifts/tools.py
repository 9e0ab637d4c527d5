"""Helpers that the shift families share: random amounts, warps, textures and blur."""

import torch
from torch import Tensor
from torch.nn import functional

from monitor.imaging import ops


def spread(images: Tensor, amount: float) -> Tensor:
    """Draw a random value for each image, from half of `amount` to all of it."""
    return amount * ops.between(0.5, 1, torch.rand(len(images), device=images.device))


def signed(images: Tensor, amount: float) -> Tensor:
    return amount * ops.between(-1, 1, torch.rand(len(images), device=images.device))


def affine(
    images: Tensor, turn: float = 0, move: float = 0, zoom: float = 0, slant: float = 0
) -> Tensor:
    angle, scale = signed(images, turn), signed(images, zoom).exp()
    cos, sin = scale * angle.cos(), scale * angle.sin()
    top = [cos, signed(images, slant) - sin, signed(images, move)]
    matrix = torch.stack([*top, sin, cos, signed(images, move)], 1).view(-1, 2, 3)
    return sample(images, functional.affine_grid(matrix, list(images.shape), align_corners=False))


def sample(images: Tensor, grid: Tensor) -> Tensor:
    # Clamping repeats the border; MPS has no padding mode for that.
    edge = 1 - 1 / images.shape[-1]
    return functional.grid_sample(images, grid.clamp(-edge, edge), align_corners=False)


def clouds(images: Tensor, cells: int, channels: int = 3) -> Tensor:
    """Return a smooth random texture from 0 to 1."""
    coarse = torch.rand(len(images), channels, cells, cells, device=images.device)
    return functional.interpolate(coarse, images.shape[-2:], mode="bilinear")


def blurred(images: Tensor, sigma: Tensor) -> Tensor:
    weights = ops.blurring(sigma * images.shape[-1], images.shape[-1])
    return ops.apply_separable(images, weights, weights)
