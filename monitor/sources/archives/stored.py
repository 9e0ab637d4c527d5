"""Files that lie on a disk or behind an fsspec URL."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import IO, Any, NamedTuple

from monitor.common.errors import MonitorError, require_extra
from monitor.common.urls import redacted, with_urls_redacted, without_secrets_of
from monitor.sources.files import is_ignored
from monitor.sources.item import Item, UnreadableImage, fingerprint

TIME_FIELDS = ("LastModified", "mtime", "last_modified", "updated")


class Place(NamedTuple):
    """Where a file is: a path, on the local disk or in an fsspec file system."""

    path: str
    url: str = ""
    """The URL whose listing gave `path`. Empty for the local disk."""

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        opener = _file_system(self.url)[0].open if self.url else open
        with self._reaching(), opener(self.path, "rb") as file:
            yield file

    def read(self, start: int, end: int) -> bytes:
        if self.url:
            with self._reaching():
                data = bytes(_file_system(self.url)[0].cat_file(self.path, start=start, end=end))
            if len(data) > end - start:
                raise MonitorError(f"{redacted(self.url)} cannot be read in parts; download it")
            return data
        # A file object makes more system calls, and each is followed by a wait for the GIL.
        with self._reaching():
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                return os.pread(descriptor, max(end - start, 0), start)
            finally:
                os.close(descriptor)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        """A server that is down stops the work; it does not make every image unreadable."""
        try:
            yield
        except (UnreadableImage, MonitorError):
            raise
        except FileNotFoundError as error:
            self._check_access()
            raise UnreadableImage("the file vanished before it was read") from error
        except Exception as error:
            # One object may be closed to us, or in cold storage. The next run tries it again.
            if isinstance(error, PermissionError) or getattr(error, "status", None) == 403:
                self._check_access()
                raise UnreadableImage("permission denied") from error
            if self.url:
                raise _unreachable(self.url, error) from error
            if isinstance(error, OSError):
                raise UnreadableImage(error.strerror or str(error)) from error
            raise

    def _check_access(self) -> None:
        """Raises `MonitorError` unless the server still answers as it did for the listing.

        Keys that have expired get the same error as one forbidden object, and over HTTP a server
        that is down gets the same as one missing file.
        """
        if not self.url:
            return
        system, root = _file_system(self.url)
        if "*" in root:
            # This is much cheaper than matching again, but the keys may not reach that far up.
            with suppress(Exception):
                system.info(root[: root.find("*")].rpartition("/")[0])
                return
        try:
            _matches(system, root)
        except Exception as error:
            raise _unreachable(self.url, error) from error


@dataclass(slots=True)
class StoredItem(Item):
    """A whole file at a `Place`: an image, or an archive or video that is not opened yet."""

    place: Place = field(kw_only=True)

    @property
    def remote(self) -> bool:
        return bool(self.place.url)

    def read(self) -> bytes:
        self.check_size()
        return self.place.read(0, self.size) if self.size else b""


@dataclass(slots=True)
class Timed(StoredItem):
    """An image that was taken from a recording, such as a video frame, and its time in it."""

    offset: float = 0
    """Seconds from the start of the recording."""
    recorded_at: float | None = None
    """When the recording began, according to its metadata."""


def walk_url(url: str, wanted: Callable[[str], bool]) -> Iterator[StoredItem]:
    """The file at this URL, the files under it, or those that its `*` matches."""
    system, root = _file_system(url)
    name, root = redacted(url).rstrip("/"), root.rstrip("/")

    def item(key: str, details: dict[str, Any]) -> StoredItem:
        stamp = fingerprint(
            str([details.get(each) for each in ("size", "ETag", *TIME_FIELDS)]).encode()
        )
        if details["size"] is None:
            details = system.info(details["name"])
        if details["size"] is None:
            raise MonitorError(f"the server does not give the size of {key}; download it")
        place = Place(details["name"], url)
        return StoredItem(key, _modified(details), "", stamp, 0, details["size"], place=place)

    def walk(folder: str, key: str) -> Iterator[StoredItem]:
        listing = system.ls(folder, detail=True)
        system.invalidate_cache()
        for details in listing:
            path = details["name"].rstrip("/")
            base = path.rpartition("/")[2]
            if path == folder or is_ignored(base):
                continue
            if details["type"] == "directory":
                yield from walk(path, f"{key}/{base}")
            elif wanted(base):
                yield item(f"{key}/{base}", details)

    try:
        fixed = root.find("*")
        for path, details in _matches(system, root).items():
            key = name[: name.find("*")] + path[fixed:] if fixed >= 0 else name
            if details["type"] == "directory":
                yield from walk(path.rstrip("/"), key)
            elif wanted(path.partition("?")[0]):
                yield item(key, details)
    except MonitorError:
        raise
    except FileNotFoundError as error:
        raise MonitorError(f"no such file or folder: {name}") from error
    except Exception as error:
        raise _unreachable(url, error) from error


def _matches(system: Any, root: str) -> dict[str, dict[str, Any]]:
    """Asks the server what `root` names. Nothing stays cached, so the next call asks again."""
    root = root.rstrip("/")
    try:
        return system.glob(root, detail=True) if "*" in root else {root: system.info(root)}
    finally:
        system.invalidate_cache()


def _modified(details: dict[str, Any]) -> float:
    """Returns the modification time, or NaN if the server gives none."""
    for name in TIME_FIELDS:
        match details.get(name):
            case datetime() as moment if moment.tzinfo:
                return moment.timestamp()
            case int() | float() as seconds:
                return float(seconds)
    return math.nan


@cache
def _file_system(url: str) -> tuple[Any, str]:
    if url.startswith(("s3://", "s3a://")):
        require_extra("s3", "s3fs", needed_by="S3")

    import fsspec

    try:
        system, path = fsspec.core.url_to_fs(url)
    except Exception as error:  # Some file systems connect at once.
        raise _unreachable(url, error) from error
    return system, path


def _unreachable(url: str, error: Exception) -> MonitorError:
    reason = without_secrets_of(url, with_urls_redacted(" ".join(str(error).split())))[:300]
    if isinstance(error, PermissionError):
        reason += "; the keys may be wrong or expired: renew them, and run it again to resume"
    return MonitorError(f"cannot read {redacted(url)}: {type(error).__name__}: {reason}")
