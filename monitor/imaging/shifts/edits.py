"""The photo edits of the papers' synthetic sets, over AutoAugment's ranges (Cubuk et al. 2019).

Each takes images and an amount from -1 to 1, of which 0 changes nothing.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from monitor.imaging import ops
from monitor.imaging.shifts.tools import affine

MAX_FACTOR_CHANGE, MAX_DEGREES, MAX_TRANSLATION, MAX_TINT = 0.9, 30, 0.3, 0.5
CROP_PADDING = 1 / 8


def autocontrast(images: Tensor, amount: float) -> Tensor:
    from torchvision.transforms.v2 import functional as transforms

    return images.lerp(transforms.autocontrast(images), abs(amount))


def equalize(images: Tensor, amount: float) -> Tensor:
    from torchvision.transforms.v2 import functional as transforms

    return images.lerp(transforms.equalize(images), abs(amount))


def colour(images: Tensor, amount: float) -> Tensor:
    one = images.new_ones(len(images))
    return ops.recolour(images, one, one * _factor(amount), 0 * one)


def brightness(images: Tensor, amount: float) -> Tensor:
    return images * _factor(amount)


def sharpness(images: Tensor, amount: float) -> Tensor:
    from torchvision.transforms.v2 import functional as transforms

    sharpened: Tensor = transforms.adjust_sharpness(images, _factor(amount))
    return sharpened


def solarize(images: Tensor, amount: float) -> Tensor:
    return torch.where(images > 1 - abs(amount), 1 - images, images)


def colour_temperature(images: Tensor, amount: float) -> Tensor:
    """Tint the images warm (less blue) or cold (less red). Green loses half as much."""
    losses = (0, 0.5, 1) if amount > 0 else (1, 0.5, 0)
    return images * (1 - MAX_TINT * abs(amount) * images.new_tensor(losses).view(3, 1, 1))


def rotation(images: Tensor, amount: float) -> Tensor:
    """Rotate each image by its own random angle, up to the amount."""
    return affine(images, turn=amount * math.radians(MAX_DEGREES))


def translation(images: Tensor, amount: float) -> Tensor:
    # The grid runs from -1 to 1.
    return affine(images, move=2 * amount * MAX_TRANSLATION)


def crop_and_flip(images: Tensor) -> Tensor:
    """Apply CIFAR's usual augmentation: a crop of the image padded with black, and a flip."""
    count, size = len(images), images.shape[-1]
    margin = round(CROP_PADDING * size)
    crops = functional.pad(images, [margin] * 4).unfold(2, size, 1).unfold(3, size, 1)
    down, across = torch.randint(2 * margin + 1, (2, count), device=images.device)
    cropped = crops[torch.arange(count, device=images.device), :, down, across]
    flipped = ops.per_image(torch.rand(count, device=images.device) < 0.5)
    return torch.where(flipped, cropped.flip(-1), cropped).contiguous()


def _factor(amount: float) -> float:
    return 1 + MAX_FACTOR_CHANGE * amount
