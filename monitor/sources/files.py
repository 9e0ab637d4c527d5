"""Image files on disk: which ones count, and how they are listed and read."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

from monitor.common.errors import MonitorError
from monitor.sources.item import Item, UnreadableImage, fingerprint

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".bmp", ".gif", ".tif", ".tiff"),
    *(".webp", ".avif", ".heic", ".heif", ".hif", ".pbm", ".pgm", ".ppm", ".pnm", ".jp2"),
)
# Thumbnails and bins that macOS, Windows and NAS boxes keep beside the real files.
SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "#recycle", "$RECYCLE.BIN", "lost+found"})
READ_AHEAD_BYTES = 2**20
MISSING = 0
"""The stamp of a file that could not be found."""


@dataclass(slots=True)
class FileItem(Item):
    """An image file on a local disk."""

    path: str = ""

    def read(self) -> bytes:
        self.check_size()
        return read_file(self.path)


def read_file(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except FileNotFoundError as error:
        raise UnreadableImage("the file vanished before it was read") from error
    except OSError as error:
        raise UnreadableImage(error.strerror) from error


def read_ahead(items: Sequence[Item]) -> None:
    """If these files are not in memory, have the kernel fetch them all at once, not one by one."""
    files = [item for item in items if isinstance(item, FileItem) and item.size <= READ_AHEAD_BYTES]
    if files and hasattr(os, "RWF_NOWAIT") and _is_cold(files[-1].path):
        for item in files:
            with suppress(OSError), open(item.path, "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)


def _is_cold(path: str) -> bool:
    try:
        with open(path, "rb", buffering=0) as file:
            os.preadv(file.fileno(), [bytearray(1)], 0, os.RWF_NOWAIT)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def file_item(path: str, key: str, folder: str = "") -> FileItem:
    """Makes an item for a file. A missing file gets one too, so that its loss is counted."""
    try:
        stat = os.stat(path)
    except OSError:
        return FileItem(key, time.time(), folder, MISSING, path=path)
    # ctime catches a rewrite that restores mtime, and a permission that was fixed.
    stamp = fingerprint(b"%d %d %d" % (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    # A writer's clock may be wrong, and nothing was made in the future.
    made_at = min(max(stat.st_mtime, 0), time.time())
    return FileItem(key, made_at, folder, stamp, stat.st_ctime, stat.st_size, path)


def is_ignored(name: str) -> bool:
    return name.startswith(".") or name in SYSTEM_FOLDERS


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def top_folder(relative_path: str) -> str:
    folder, separator, _ = relative_path.partition("/")
    return folder if separator else ""


def _refuse(error: OSError) -> None:
    raise MonitorError(f"cannot list {error.filename}: {error.strerror}") from error


def walk_files(
    root: str,
    wanted: Callable[[str], bool],
    on_error: Callable[[OSError], None] = _refuse,
    *,
    recursive: bool = True,
    on_folder: Callable[[str], None] = lambda path: None,
) -> Iterator[str]:
    """Yields paths relative to `root`, unsorted, so that a huge folder is never held in memory.

    Links are followed, each folder once. `on_folder` gets its real path before it is listed.
    """
    visited: set[str] = set()
    root = os.path.realpath(root)

    def walk(prefix: str) -> Iterator[str]:
        folder = os.path.realpath(os.path.join(root, prefix)) if prefix else root
        if folder in visited:
            return
        visited.add(folder)
        on_folder(folder)
        subfolders = []
        try:
            with os.scandir(folder) as listing:
                for entry in listing:
                    if is_ignored(entry.name):
                        continue
                    if is_subfolder(entry, root):
                        subfolders.append(entry.name)
                    elif wanted(entry.name) and is_file(entry):
                        yield prefix + entry.name
        except OSError as error:
            on_error(error)
        # Of two links to one folder, the same one must win at every scan.
        for name in sorted(subfolders) if recursive else ():
            yield from walk(f"{prefix}{name}/")

    return walk("")


# os.path, unlike a directory entry, does not raise on a link that loops.
def is_file(entry: os.DirEntry[str]) -> bool:
    return os.path.isfile(entry) if entry.is_symlink() else entry.is_file()


def is_subfolder(entry: os.DirEntry[str], root: str) -> bool:
    if not entry.is_symlink():
        return entry.is_dir()
    # A link such as `current -> monday` would give the same files a second name.
    return os.path.isdir(entry) and not Path(entry).resolve().is_relative_to(root)


def name_order(path: str) -> str:
    """Returns a sort key that orders paths folder by folder."""
    return path.replace("/", "\0")


def walk_images(root: str) -> list[str]:
    """Returns the paths of the images under `root`, in name order."""
    return sorted(walk_files(root, is_image_name), key=name_order)


def real_path(path: Path) -> str:
    """Returns the absolute path. A link to a file keeps its own name, as it does in a folder."""
    return os.path.realpath(path) if path.is_dir() else str(path.parent.resolve() / path.name)


def find_images(paths: Iterable[Path]) -> list[tuple[str, str, str]]:
    """The files that were named and the images under the folders, each once, in name order.

    They are arguments for `file_item`, which can then run while earlier images are scored.
    """
    found: dict[str, tuple[str, str, str]] = {}
    for path in sorted(paths):
        real, given = real_path(path), str(path)
        if path.is_dir():
            names = walk_images(real)
            if not names:
                raise MonitorError(f"no images in {path} (looked for .jpg, .png and the like)")
            for name in names:
                file, folder = f"{real}/{name}", f"{given.rstrip('/')}/{top_folder(name)}"
                found.setdefault(file, (file, f"{given}/{name}", folder.rstrip("/")))
        elif path.is_file():
            found.setdefault(real, (real, given, ""))
        else:
            raise MonitorError(f"no such file or folder: {path}")
    return list(found.values())


def list_images(paths: Iterable[Path]) -> list[FileItem]:
    return list(starmap(file_item, find_images(paths)))


def probe_files(path: Path, wanted: Callable[[str], bool]) -> str:
    """Opens this file, or the first wanted one in this folder, and says what it found."""
    first = "" if path.is_file() else next(walk_files(str(path), wanted), None)
    if first is None:
        return f"{path} holds nothing to score yet"
    (path / first).open("rb").close()
    return f"{path} can be read"
