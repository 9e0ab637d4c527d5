"""Turns the paths, PIL images and tensors that a Python caller passes into items to score."""

import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from monitor.common.errors import MonitorError
from monitor.imaging.loading import OpenItem
from monitor.imaging.model_input import unnormalised
from monitor.imaging.ops import to_pixels
from monitor.imaging.preprocessing import Preprocessing
from monitor.sources.files import file_item, list_images
from monitor.sources.item import Item

AnyImage = str | os.PathLike[str] | Image.Image | Tensor
Images = AnyImage | Iterable[AnyImage]
SLACK = 0.02
"""How far a tensor may go outside 0 to 1, since cubic resizing overshoots a little."""


def as_items(images: Images, preprocessing: Preprocessing, *, preprocessed: bool) -> Iterator[Item]:
    """Yield the items in the caller's order. An image in memory is keyed by its position."""
    single = isinstance(images, str | os.PathLike | Image.Image | Tensor)
    for position, image in enumerate(_one_by_one([images] if single else images)):  # type: ignore[arg-type, list-item]
        if preprocessed and not isinstance(image, Tensor):
            raise MonitorError("preprocessed=True is for tensors alone")
        if isinstance(image, Tensor):
            image = _picture(image.detach().cpu(), preprocessing if preprocessed else None)
        if isinstance(image, Image.Image):
            yield OpenItem(str(position), time.time(), picture=image, fitted=preprocessed)
        else:
            yield image


def _one_by_one(images: Iterable[AnyImage]) -> Iterator[Item | Image.Image | Tensor]:
    for image in images:
        match image:
            case Tensor(ndim=4):
                yield from image
            case Tensor() | Image.Image():
                yield image
            case str() | os.PathLike() if os.path.isdir(image):
                yield from list_images([Path(image)])
            case str() | os.PathLike():
                yield file_item(os.fspath(image), os.fspath(image))
            case _:
                raise MonitorError(f"a {type(image).__name__} is not a path, PIL image or tensor")


def _picture(tensor: Tensor, applied: Preprocessing | None) -> Image.Image:
    if tensor.ndim != 3 or len(tensor) not in (1, 3):
        raise MonitorError(f"an image must be (1 or 3, height, width), not {tuple(tensor.shape)}")
    if applied:
        if tuple(tensor.shape) != (wanted := (applied.channel_count, *applied.shape)):
            raise MonitorError(f"the model takes {wanted}, not {tuple(tensor.shape)}")
        levels = unnormalised(tensor.float()[None], applied)
    else:
        levels = tensor.float()[None] / (255 if tensor.dtype == torch.uint8 else 1)
    if not (levels.min() >= -SLACK and levels.max() <= 1 + SLACK):
        advice = "pass uint8, floats from 0 to 1, or the model's input with preprocessed=True"
        if applied:
            advice = f"this bundle's images are {applied}"
        raise MonitorError(f"a tensor runs from {tensor.min():.3g} to {tensor.max():.3g}; {advice}")
    return Image.fromarray(to_pixels(levels.expand(-1, 3, -1, -1))[0])
