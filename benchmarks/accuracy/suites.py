"""Defines the accuracy benchmark's data sets, classifiers and calibration runs."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from PIL import Image, ImageFilter, ImageOps

from monitor.training.recipe import Recipe

PRETRAINED = "timm:resnet18.a1_in1k"


@dataclass(frozen=True)
class Suite:
    """A classifier's recipe, the data that it is trained on, and the data that it is tested on."""

    name: str
    recipe: Recipe
    source: str
    test: str | None
    """The unshifted test set. With None, every fourth source image is set aside for it."""
    targets: tuple[str, ...]
    others: str
    """Images of none of the classes."""


SUITES = (
    Suite(
        "digits",
        Recipe(backbone="lenet5"),
        "digits/mnist-train",
        "digits/mnist-test",
        ("digits/usps", "digits/svhn", "digits/mnist-m"),
        "digits/kmnist",
    ),
    Suite(
        "cifar10",
        Recipe(init=PRETRAINED, epochs=3),
        "cifar10/train",
        "cifar10/test",
        ("cifar10/stl10", "cifar10/tiny-imagenet"),
        "cifar100/test",
    ),
    Suite(
        "pacs",
        Recipe(init=PRETRAINED),
        "pacs/photo",
        None,
        ("pacs/art_painting", "pacs/cartoon", "pacs/sketch"),
        "cifar10/test/truck",
    ),
)


@dataclass(frozen=True)
class Run:
    """One calibration of a suite's classifier."""

    name: str = "default"
    seed: int = 0
    labelled_images: int | None = None
    offline: bool = False
    sets: int | None = None


SEEDS = tuple(Run(seed=seed) for seed in range(3))
FEW_LABELS = Run("500-labels", labelled_images=500)
WEAK_WITNESS = Run("offline", offline=True, sets=204)


def runs_of(suite: Suite) -> tuple[Run, ...]:
    return (*SEEDS, FEW_LABELS, *([WEAK_WITNESS] if suite.name == "cifar10" else []))


def _webp(image: Image.Image) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "WEBP", quality=10)
    return Image.open(file)


MILD_SHIFTS: Mapping[str, Callable[[Image.Image], Image.Image]] = {
    "median": lambda image: image.filter(ImageFilter.MedianFilter(3)),
    "emboss": lambda image: Image.blend(image, image.filter(ImageFilter.EMBOSS), 0.4),
    "dither": lambda image: image.convert("P"),
    "sepia": lambda image: ImageOps.colorize(image.convert("L"), "#402810", "#f0e0c0"),
    "webp": _webp,
}
"""Applied to unshifted test images. Calibration has none of these."""
