"""Every image under the paths and URLs that were named."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from monitor.common.errors import MonitorError
from monitor.common.urls import redacted
from monitor.sources.archives.containers import Opener, is_container_name
from monitor.sources.archives.stored import StoredItem, walk_url
from monitor.sources.files import (
    FileItem,
    file_item,
    is_image_name,
    real_path,
    top_folder,
    walk_files,
)
from monitor.sources.item import Item


def check_paths(paths: Sequence[str]) -> None:
    for path in paths:
        if "://" not in path and not (os.path.isdir(path) or os.path.isfile(path)):
            raise MonitorError(f"no such file or folder: {path}")


def list_all(paths: Sequence[str], opener: Opener) -> Iterator[tuple[str, Item]]:
    """Yields each image with its subfolder's name, or "". An archive counts as a folder."""
    for path in paths:
        if "://" in path:
            root = redacted(path).rstrip("/")
            root = root.partition("*")[0].rpartition("/")[0] if "*" in root else root
            files: Iterator[FileItem | StoredItem] = walk_url(path, _may_hold_images)
        else:
            root = real_path(Path(path))
            files = _local_files(root)
        empty = True
        for file in files:
            for item in opener.images_in(file):
                empty = False
                relative = item.key[len(root) + 1 :]
                subfolder = top_folder(relative)
                item.folder = f"{root}/{subfolder}".rstrip("/")
                yield subfolder, item
        if empty:
            raise MonitorError(
                f"no images in {redacted(path)} (looked for .jpg, .png and the like, "
                "tar, zip and video)"
            )


def _may_hold_images(name: str) -> bool:
    return is_image_name(name) or is_container_name(name)


def _local_files(root: str) -> Iterator[FileItem]:
    if not os.path.isdir(root):
        yield file_item(root, root)
        return
    for name in walk_files(root, _may_hold_images):
        yield file_item(path := f"{root}/{name}", path)
