"""Whole-batch image operations with one parameter an image.

Images are (n, 3, size, size) floats from 0 to 1; parameters are (n,).
"""

import math
from functools import cache

import torch
from torch import Tensor

from monitor.imaging.preprocessing import Pixels

LUMA = (0.299, 0.587, 0.114)
RGB_TO_YIQ = torch.tensor([LUMA, (0.596, -0.274, -0.322), (0.211, -0.523, 0.312)])
YIQ_TO_RGB = RGB_TO_YIQ.inverse()


def to_images(pixels: Pixels | Tensor, device: torch.device) -> Tensor:
    levels, overlapped = torch.as_tensor(pixels), device.type == "cuda"
    # From pinned memory, the copy runs beside another stream's kernels.
    levels = levels.pin_memory() if overlapped and levels.is_cpu else levels
    levels = levels.to(device, non_blocking=overlapped)
    return levels.permute(0, 3, 1, 2).contiguous().float().div_(255)


def to_pixels(images: Tensor) -> Pixels:
    return images.clamp(0, 1).mul(255).round().byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()


def per_image(values: Tensor) -> Tensor:
    return values.view(-1, 1, 1, 1)


def between(low: float, high: float, fractions: Tensor) -> Tensor:
    return low + (high - low) * fractions


def resampling(start: Tensor, extent: Tensor, size: int) -> Tensor:
    """Return (n, size, size) bilinear weights that enlarge a part of one axis to fill it.

    `start` and `extent` are fractions of the axis; a negative extent flips it.
    """
    index = torch.arange(size, device=start.device)
    source = start[:, None] * size + extent[:, None] * (index + 0.5) - 0.5
    return (source.clamp(0, size - 1)[:, :, None] - index).abs_().neg_().add_(1).clamp_(min=0)


def blurring(sigma: Tensor, size: int) -> Tensor:
    """Return (n, size, size) weights for a Gaussian blur along one axis."""
    index = torch.arange(size, device=sigma.device)
    distance = (index[:, None] - index).abs() / sigma.clamp(min=0.01)[:, None, None]
    # Cut at four sigmas: the tails are denormal numbers, which are very slow to multiply.
    weights = distance.clamp(max=4).square_().mul_(-0.5).exp_().mul_(distance < 4)
    return weights / weights.sum(-1, keepdim=True)


def apply_separable(images: Tensor, vertical: Tensor, horizontal: Tensor) -> Tensor:
    """Multiply each image by a matrix on either side, which can crop, flip and blur it."""
    rows = torch.bmm(images.flatten(1, 2), horizontal.mT).view_as(images)
    return vertical[:, None] @ rows


@cache
def _colour_spaces(device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the RGB-to-YIQ matrix and its inverse, on `device`.

    Cached, because each copy makes the CPU wait for a GPU, and a CUDA graph allows no copies.
    """
    return RGB_TO_YIQ.to(device), YIQ_TO_RGB.to(device)


def recolour(images: Tensor, contrast: Tensor, saturation: Tensor, hue: Tensor) -> Tensor:
    """Change contrast (about the mean grey), saturation and hue (in turns) in one affine map."""
    to_yiq, to_rgb = _colour_spaces(images.device)
    cos, sin = saturation * torch.cos(math.tau * hue), saturation * torch.sin(math.tau * hue)
    one, zero = torch.ones_like(cos), torch.zeros_like(cos)
    chroma = torch.stack([one, zero, zero, zero, cos, -sin, zero, sin, cos], 1).view(-1, 3, 3)
    matrix = contrast[:, None, None] * (to_rgb @ chroma @ to_yiq)
    flat = images.flatten(2)
    offset = (1 - contrast) * (flat.mean(2) @ to_yiq[0])
    return torch.baddbmm(offset[:, None, None], matrix, flat).clamp_(0, 1).view_as(images)
