"""How a picture becomes a model's input.

Scoring works on square RGB images. A model that takes another shape gets it back exactly, because
its shorter axis is filled by repeating pixels.
"""

from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
Side = Annotated[int, Field(ge=1, le=4096)]
Spread = Annotated[FiniteFloat, Field(gt=0)]
Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"]
Channels = Literal["rgb", "bgr", "grey"]
Pixels = NDArray[np.uint8]
"""Images as (n, size, size, 3)."""


class Preprocessing(BaseModel):
    """The size, crop, channel order and normalisation that a model expects of its input."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    size: int = Field(ge=16, le=1024)
    """The input's longer side."""
    oblong: tuple[Side, Side] | None = None
    """The input's height and width, when they differ."""
    resize: Side | tuple[Side, Side] | None = None
    """The shorter side, or the height and width, before the centre is cropped. None stretches."""
    interpolation: Interpolation = "bilinear"
    crop_rounding: Literal["even", "down"] = "even"
    """How a crop's offset that ends in a half is rounded. torchvision and transformers differ."""
    channels: Channels = "rgb"
    mean: tuple[FiniteFloat, FiniteFloat, FiniteFloat] = IMAGENET_MEAN
    std: tuple[Spread, Spread, Spread] = IMAGENET_STD
    """Like `mean`, for levels from 0 to 1, in the order of `channels`."""
    exif_orientation: bool = True
    reduced_decoding: bool = True
    """Whether to decode large JPEGs at reduced size: several times faster, but pixels differ."""

    @classmethod
    def of(cls, shape: tuple[int, int], **fields: Any) -> Self:
        return cls(size=max(shape), oblong=shape if shape[0] != shape[1] else None, **fields)

    @model_validator(mode="after")
    def _crop_fits(self) -> Self:
        if self.resize and np.any(np.less(self.resize, self.shape)):
            raise ValueError(f"resize {_sides(self.resize)} is under the size {_sides(self.shape)}")
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self.oblong or (self.size, self.size)

    @property
    def channel_count(self) -> int:
        return 1 if self.channels == "grey" else 3

    def fit(self, image: Image.Image) -> Image.Image:
        """Resize and crop an RGB picture of any size to the square that scoring works on."""
        height, width = self.shape
        if self.resize or image.size != (width, height):
            method = Image.Resampling[self.interpolation.upper()]
            image = image.resize((width, height), method, self._crop(image))
        return self.squared(image)

    def squared(self, image: Image.Image) -> Image.Image:
        if not self.oblong:
            return image
        rows, columns = (np.arange(self.size) * side // self.size for side in self.oblong)
        return Image.fromarray(np.asarray(image)[rows][:, columns])

    def unsquared(self) -> tuple[list[int], list[int]]:
        """Return the rows and the columns of the square that make up the model's input."""
        rows, columns = ([-(-i * self.size // side) for i in range(side)] for side in self.shape)
        return rows, columns

    def _crop(self, image: Image.Image) -> tuple[float, float, float, float] | None:
        """Return the centre crop as a box in the original picture's pixels.

        Cropping comes first because resizing all of a long thin picture could take gigabytes.
        """
        if self.resize is None:
            return None
        original, resized = (image.height, image.width), self.resize
        if isinstance(resized, int):
            resized = (
                resized * image.height // min(original),
                resized * image.width // min(original),
            )
        edges = []
        for before, after, kept in zip(original, resized, self.shape, strict=True):
            spare = after - kept
            start = round(spare / 2) if self.crop_rounding == "even" else spare // 2
            edges.append((start * before / after, (start + kept) * before / after))
        (top, bottom), (left, right) = edges
        return left, top, right, bottom

    def __str__(self) -> str:
        geometry = f"stretched to {_sides(self.shape)}"
        if self.resize:
            geometry = f"resized to {_sides(self.resize)}, centre cropped to {_sides(self.shape)}"
        mean, std = (
            ",".join(f"{value:.4g}" for value in values[: self.channel_count])
            for values in (self.mean, self.std)
        )
        return f"{geometry} ({self.interpolation}), {self.channels}, mean {mean}, std {std}"


def _sides(value: int | tuple[int, int]) -> str:
    return "x".join(map(str, np.atleast_1d(value)))
