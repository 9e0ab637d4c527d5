"""The sets of digits and of 32 px photos: torchvision's, and CIFAR-10.1."""

from functools import partial
from pathlib import Path
from typing import Any

from monitor.datasets.public.base import Examples, Published

CIFAR10_CLASSES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)
CIFAR10_1_URL = "https://github.com/modestyachts/CIFAR-10.1/raw/master/datasets"


def from_torchvision(kind: str, *, digits: bool = False) -> Published:
    """Describe a torchvision data set. `digits` names classes 0 to 9, so such sets match."""
    return Published(
        ("train", "test"), partial(_read, kind, digits), partial(_open, kind, download=True)
    )


def _open(kind: str, root: Path, split: str, *, download: bool) -> Any:
    from torchvision import datasets

    part = {"split": split} if kind == "SVHN" else {"train": split == "train"}
    return getattr(datasets, kind)(root, download=download, **part)


def _read(kind: str, digits: bool, root: Path, split: str) -> Examples:
    try:
        data = _open(kind, root, split, download=False)
    except RuntimeError as error:
        raise FileNotFoundError(f"torchvision finds no whole copy of {kind}") from error
    for image, label in data:
        yield str(label) if digits else data.classes[label].replace("/", " or "), image


def _cifar10_1_files(version: str) -> list[str]:
    return [f"cifar10.1_{version}_{part}.npy" for part in ("data", "labels")]


def _read_cifar10_1(root: Path, version: str) -> Examples:
    import numpy as np
    from PIL import Image

    images, labels = (np.load(root / name) for name in _cifar10_1_files(version))
    for pixels, label in zip(images, labels, strict=True):
        yield CIFAR10_CLASSES[label], Image.fromarray(pixels)


def _download_cifar10_1(root: Path, version: str) -> None:
    from torchvision.datasets.utils import download_url

    for name in _cifar10_1_files(version):
        # There is no checksum, so a file gets its real name only once it is whole.
        unfinished = root / f"{name}.unfinished"
        unfinished.unlink(missing_ok=True)
        download_url(f"{CIFAR10_1_URL}/{name}", root, unfinished.name)
        unfinished.replace(root / name)


CIFAR10_1 = Published(("v6", "v4"), _read_cifar10_1, _download_cifar10_1)
