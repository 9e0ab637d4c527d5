"""The 12 classes, picked from the categories of Caltech-256 and ImageNet."""

from collections.abc import Mapping
from pathlib import Path

from monitor.datasets.public.base import Examples, Published, fetch_archive
from monitor.datasets.public.twelve_classes import class_by_name_in
from monitor.sources.files import walk_images

CALTECH_URL = "https://data.caltech.edu/records/nyy15-4j048/files/256_ObjectCategories.tar"
CALTECH_MD5 = "67b4f42ca05d46448c6bb8ecd2220f6d"


def _read_caltech(root: Path, split: str) -> Examples:
    return _picked(root / "caltech256/256_ObjectCategories", class_by_name_in("caltech"))


def _download_caltech(root: Path, split: str) -> None:
    fetch_archive(CALTECH_URL, CALTECH_MD5, root / "caltech256")


def _read_imagenet(root: Path, split: str) -> Examples:
    """Read folders named by WordNet id, which torchvision unpacks from the official archives."""
    folder = root / "imagenet"
    if not (folder / split).is_dir() and any(folder.glob("ILSVRC2012_*")):
        from torchvision.datasets import ImageNet

        ImageNet(folder, split)
    return _picked(folder / split, class_by_name_in("imagenet"))


def _picked(folder: Path, ours: Mapping[str, str]) -> Examples:
    for category in sorted(folder.iterdir()):
        # Caltech numbers its folders, as in 056.dog.
        if (name := ours.get(category.name.rpartition(".")[2])) and category.is_dir():
            yield from ((name, category / path) for path in walk_images(str(category)))


CALTECH = Published(("all",), _read_caltech, _download_caltech)
IMAGENET = Published(("val", "train"), _read_imagenet, download=None)
