"""Shifts in what stands before the camera: geometry, clutter and style."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from monitor.imaging import ops
from monitor.imaging.shifts.tools import affine, blurred, clouds, sample, signed, spread


def thickness(images: Tensor, strength: float) -> Tensor:
    """Thicken either the light or the dark parts of each image."""
    reach = max(1, images.shape[-1] // 50)
    sign = ops.per_image(signed(images, 1).sign())
    grown = (sign * images).contiguous(memory_format=torch.channels_last)
    grown = sign * functional.max_pool2d(grown, 2 * reach + 1, 1, reach).contiguous()
    return images.lerp(grown, ops.per_image(spread(images, strength)))


def crowding(images: Tensor, strength: float) -> Tensor:
    """Let other images of the batch reach in from two sides."""
    size = images.shape[-1]
    axis = -1 if torch.rand(()) < 0.75 else -2
    gap = min(size - 1, round(size * (0.8 - 0.35 * strength)))
    backdrop = images.flatten(2).median(2).values[:, :, None, None]
    detail = images - backdrop
    for side in (1, -1):
        other = detail.roll((side, side * gap), (0, axis))
        other.narrow(axis, 0 if side == 1 else size - gap, gap).zero_()
        images = torch.where(other.abs() > (images - backdrop).abs(), backdrop + other, images)
    return images


def warp(images: Tensor, strength: float) -> Tensor:
    identity = torch.eye(2, 3, device=images.device).expand(len(images), 2, 3)
    grid = functional.affine_grid(identity, list(images.shape), align_corners=False)
    return sample(images, grid + 0.6 * strength * (clouds(images, 5, 2) - 0.5).movedim(1, -1))


def rotation(images: Tensor, strength: float) -> Tensor:
    return affine(images, turn=strength * math.radians(45))


def translation(images: Tensor, strength: float) -> Tensor:
    return affine(images, move=0.45 * strength)


def scale(images: Tensor, strength: float) -> Tensor:
    return affine(images, zoom=0.7 * strength, slant=0.4 * strength)


def ghosting(images: Tensor, strength: float) -> Tensor:
    """Blend in another image of the batch, off centre and always fainter than the original."""
    return images.lerp(affine(images.roll(1, 0), move=0.8), 0.45 * strength)


def outlines(images: Tensor, strength: float) -> Tensor:
    grey = images.mean(1, keepdim=True)
    fine, coarse = (blurred(grey, spread(images, sigma)) for sigma in (0.008, 0.03))
    edges = (coarse - fine).clamp(min=0)
    drawing = 1 - (edges / (4 * edges.mean((2, 3), keepdim=True) + 1e-3)).clamp(max=1)
    return images.lerp(drawing, min(1, 1.3 * strength))


def background(images: Tensor, strength: float) -> Tensor:
    """Mix in a random texture, in place of the paper's photos, which would need a download."""
    texture = 0.7 * clouds(images, 3) + 0.3 * clouds(images, 9)
    return (images - strength * texture).abs()


def occlusion(images: Tensor, strength: float) -> Tensor:
    covered = clouds(images, 5, channels=1) < 0.55 * strength
    return torch.where(covered, clouds(images, 1), images)
