"""The demo's images: the UCI handwritten digits (Alpaydin and Kaynak), clean or degraded."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter
from sklearn.datasets import load_digits

SIZE = 20
PRODUCTION_IMAGES = 500


@dataclass(frozen=True)
class Digit:
    """One image of a digit, with its true class."""

    image: Image.Image
    label: str


def split_digits() -> tuple[list[Digit], list[Digit]]:
    """Splits the digits into a labelled set, and a set that stands for production."""
    levels, labels = load_digits(return_X_y=True)
    digits = []
    for index in np.random.default_rng(0).permutation(len(labels)):
        image = Image.fromarray((levels[index].reshape(8, 8) * 255 / 16).astype(np.uint8))
        digits.append(
            Digit(image.resize((SIZE, SIZE), Image.Resampling.BICUBIC), str(labels[index]))
        )
    return digits[PRODUCTION_IMAGES:], digits[:PRODUCTION_IMAGES]


def write_labelled(digits: list[Digit], folder: Path) -> None:
    for index, digit in enumerate(digits):
        (folder / digit.label).mkdir(parents=True, exist_ok=True)
        digit.image.save(folder / digit.label / f"{index:04}.png")


def degraded(image: Image.Image, severity: float, random: np.random.Generator) -> Image.Image:
    """A failing camera: out of focus, fogged and grainy. `severity` is from 0 to 1."""
    levels = np.asarray(image.filter(ImageFilter.GaussianBlur(2 * severity)), np.float32)
    levels += 0.5 * severity * (160 - levels) + random.normal(0, 70 * severity, levels.shape)
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))
