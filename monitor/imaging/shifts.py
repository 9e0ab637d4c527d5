"""Synthetic distribution shifts that keep an image's label.

A family takes images (n, 3, size, size) from 0 to 1 and a strength from 0 to 1. Lengths are
fractions of the image, so that a strength means the same at every size. Randomness comes from
torch's global generator, which the caller seeds.
"""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn import functional

from monitor.imaging import ops


def _spread(images: Tensor, amount: float) -> Tensor:
    """Half to all of `amount`, for each image."""
    return amount * ops.between(0.5, 1, torch.rand(len(images), device=images.device))


def _signed(images: Tensor, amount: float) -> Tensor:
    return amount * ops.between(-1, 1, torch.rand(len(images), device=images.device))


def _affine(
    images: Tensor, turn: float = 0, move: float = 0, zoom: float = 0, slant: float = 0
) -> Tensor:
    angle, scale = _signed(images, turn), _signed(images, zoom).exp()
    cos, sin = scale * angle.cos(), scale * angle.sin()
    top = [cos, _signed(images, slant) - sin, _signed(images, move)]
    matrix = torch.stack([*top, sin, cos, _signed(images, move)], 1).view(-1, 2, 3)
    grid = functional.affine_grid(matrix, list(images.shape), align_corners=False)
    # Clamping repeats the border; MPS has no padding mode for that.
    edge = 1 - 1 / images.shape[-1]
    return functional.grid_sample(images, grid.clamp(-edge, edge), align_corners=False)


def _clouds(images: Tensor, cells: int, channels: int = 3) -> Tensor:
    """Smooth random texture from 0 to 1."""
    coarse = torch.rand(len(images), channels, cells, cells, device=images.device)
    return functional.interpolate(coarse, images.shape[-2:], mode="bilinear")


def _blurred(images: Tensor, sigma: Tensor) -> Tensor:
    weights = ops.blurring(sigma * images.shape[-1], images.shape[-1])
    return ops.apply_separable(images, weights, weights)


def rotation(images: Tensor, strength: float) -> Tensor:
    return _affine(images, turn=strength * math.radians(45))


def translation(images: Tensor, strength: float) -> Tensor:
    return _affine(images, move=0.45 * strength)


def scale(images: Tensor, strength: float) -> Tensor:
    return _affine(images, zoom=0.7 * strength, slant=0.4 * strength)


def brightness(images: Tensor, strength: float) -> Tensor:
    return images + ops.per_image(_spread(images, 0.9 * strength))


def darkness(images: Tensor, strength: float) -> Tensor:
    return images * ops.per_image(_spread(images, -3 * strength).exp())


def contrast(images: Tensor, strength: float) -> Tensor:
    factor = _spread(images, -3 * strength).exp()
    return ops.recolour(images, factor, torch.ones_like(factor), torch.zeros_like(factor))


def autocontrast(images: Tensor, strength: float) -> Tensor:
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    return ((images - low) / (high - low).clamp(min=0.01) - 0.5) * (1 + 2 * strength) + 0.5


def colour(images: Tensor, strength: float) -> Tensor:
    saturation = 1 + _signed(images, strength)
    shifted = ops.recolour(
        images, torch.ones_like(saturation), saturation, _signed(images, strength / 2)
    )
    return shifted.lerp(_clouds(images, 1), 0.6 * strength)


def solarize(images: Tensor, strength: float) -> Tensor:
    return torch.where(images > 1 - ops.per_image(_spread(images, strength)), 1 - images, images)


def polarity(images: Tensor, strength: float) -> Tensor:
    inverted = torch.rand(len(images), device=images.device) < strength
    return torch.where(ops.per_image(inverted), 1 - images, images)


def sharpness(images: Tensor, strength: float) -> Tensor:
    return images + 6 * strength * (images - _blurred(images, _spread(images, 0.03)))


def blur(images: Tensor, strength: float) -> Tensor:
    return _blurred(images, _spread(images, 0.12 * strength))


def resolution(images: Tensor, strength: float) -> Tensor:
    size = images.shape[-1]
    cells = round(size * (6 / size) ** strength)
    small = functional.interpolate(images, (cells, cells), mode="bilinear")
    return functional.interpolate(small, (size, size), mode="nearest-exact")


def noise(images: Tensor, strength: float) -> Tensor:
    return images + torch.randn_like(images) * ops.per_image(_spread(images, 0.7 * strength))


def occlusion(images: Tensor, strength: float) -> Tensor:
    covered = _clouds(images, 5, channels=1) < 0.55 * strength
    return torch.where(covered, _clouds(images, 1), images)


def background(images: Tensor, strength: float) -> Tensor:
    """Stands in for the paper's photo backgrounds, which would need a download."""
    texture = 0.7 * _clouds(images, 3) + 0.3 * _clouds(images, 9)
    return (images - strength * texture).abs()


def ghosting(images: Tensor, strength: float) -> Tensor:
    """Another image of the batch shows through, off centre and always the fainter."""
    return images.lerp(_affine(images.roll(1, 0), move=0.8), 0.45 * strength)


FAMILIES: Mapping[str, Callable[[Tensor, float], Tensor]] = {
    family.__name__: family
    for family in (
        *(rotation, translation, scale, ghosting, background, occlusion, polarity, solarize),
        *(autocontrast, colour, contrast, brightness, darkness, sharpness, blur, resolution, noise),
    )
}
"""In the order of a camera: the scene, then the light, then the lens and sensor."""


def apply_shifts(images: Tensor, strengths: Mapping[str, float]) -> Tensor:
    for name, family in FAMILIES.items():
        if name in strengths:
            images = family(images, strengths[name]).clamp(0, 1)
    return images
