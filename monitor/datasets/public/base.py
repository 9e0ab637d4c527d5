"""The description of a public data set, and a helper to download one."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.Image import Image

Examples = Iterator[tuple[str, "Image | Path"]]
"""A class name, and a picture or the file that holds it."""


@dataclass(frozen=True)
class Published:
    """A public data set: its splits, and how to read and download them."""

    splits: tuple[str, ...]
    read: Callable[[Path, str], Examples]
    """Reads a split under the data root. Raises `FileNotFoundError` until it is downloaded."""
    download: Callable[[Path, str], object] | None
    suffix: str = ".png"
    """The format in which to save pictures that are not files already."""


def fetch_archive(url: str, md5: str, folder: Path) -> None:
    """Download and unpack an archive. Each entry appears whole, so half a set is never read."""
    from torchvision.datasets.utils import download_and_extract_archive

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as unfinished:
        download_and_extract_archive(url, folder, unfinished, md5=md5)
        for path in Path(unfinished).iterdir():
            if not (folder / path.name).exists():
                path.rename(folder / path.name)
