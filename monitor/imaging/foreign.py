"""Makes images that belong to no class: blank frames, static, textures and patchworks."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from monitor.imaging.shifts.tools import clouds


def blank(images: Tensor) -> Tensor:
    return clouds(images, 1, channels=1) ** 2 + 0.01 * torch.randn_like(images)


def static(images: Tensor) -> Tensor:
    grey = torch.rand_like(images[:, :1, :1, :1]) < 0.5
    return torch.where(grey, torch.rand_like(images[:, :1]), torch.rand_like(images))


def texture(images: Tensor) -> Tensor:
    return clouds(images, 3).lerp(
        clouds(images, 8, channels=1), torch.rand_like(images[:, :1, :1, :1])
    )


def patchwork(images: Tensor) -> Tensor:
    """Tile pieces of different images, so that each part looks right and the whole does not."""
    size = images.shape[-1]
    band = torch.arange(size, device=images.device) * 3 // size
    mixed = images
    for piece in range(9):
        down, across = torch.randint(size, (2,)).tolist()
        inside = (band[:, None] == piece // 3) & (band == piece % 3)
        mixed = torch.where(inside, images.roll((piece, down, across), (0, 2, 3)), mixed)
    return mixed


FOREIGN: Mapping[str, Callable[[Tensor], Tensor]] = {
    kind.__name__: kind for kind in (blank, static, texture, patchwork)
}
