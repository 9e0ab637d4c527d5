"""Converts square RGB images from 0 to 1 into exactly what a user's model takes, and back."""

from torch import Tensor

from monitor.imaging.ops import LUMA
from monitor.imaging.preprocessing import Preprocessing


def model_input(images: Tensor, preprocessing: Preprocessing) -> Tensor:
    if preprocessing.oblong:
        rows, columns = preprocessing.unsquared()
        images = images[:, :, rows][:, :, :, columns]
    if preprocessing.channels == "grey":
        images = (images * images.new_tensor(LUMA).view(3, 1, 1)).sum(1, keepdim=True)
    elif preprocessing.channels == "bgr":
        images = images.flip(1)
    mean, std = _normalisation(images, preprocessing)
    # A model that calls `view` needs the layout that it was written for.
    return ((images - mean) / std).contiguous()


def unnormalised(inputs: Tensor, preprocessing: Preprocessing) -> Tensor:
    """Undo the normalisation and the channel order. An oblong or grey input keeps its shape."""
    mean, std = _normalisation(inputs, preprocessing)
    images = inputs * std + mean
    return images.flip(1) if preprocessing.channels == "bgr" else images


def _normalisation(like: Tensor, preprocessing: Preprocessing) -> tuple[Tensor, ...]:
    both = like.new_tensor([preprocessing.mean, preprocessing.std])
    return both[:, : preprocessing.channel_count, None, None].unbind()
