"""What a reader of a public data set is."""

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
    splits: tuple[str, ...]
    read: Callable[[Path, str], Examples]
    """From the data root and a split. Raises `FileNotFoundError` until it has been downloaded."""
    download: Callable[[Path, str], object] | None
    suffix: str = ".png"
    """For pictures that are not files already."""


def fetch_archive(url: str, md5: str, folder: Path) -> None:
    """What it holds appears whole or not at all, so that half a data set is never read."""
    from torchvision.datasets.utils import download_and_extract_archive

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as unfinished:
        download_and_extract_archive(url, folder, unfinished, md5=md5)
        for path in Path(unfinished).iterdir():
            if not (folder / path.name).exists():
                path.rename(folder / path.name)
