"""What a source offers."""

import hashlib
from dataclasses import dataclass


class UnreadableImage(Exception):
    """One image cannot be scored. The message is the reason that is stored with it."""


@dataclass(slots=True)
class Item:
    """An image that has not been read yet."""

    key: str
    """Stable within its stream: a path, an entry id or a request id."""
    made_at: float
    """The image's own time, in seconds since the epoch."""
    folder: str = ""
    """The subfolder that it was dropped in, for windows by folder."""
    stamp: int = 0
    """Changes whenever the content may have; cheaper to get than the content."""
    touched_at: float = 0
    """When it was last written, if a writer may still be at work on it."""
    size: int = 0
    """In bytes, as encoded."""

    def read(self) -> bytes:
        """The encoded image. Raises `UnreadableImage`."""
        raise NotImplementedError


def fingerprint(data: bytes | memoryview) -> int:
    """A signed 64-bit hash, so that it fits an SQL integer."""
    return int.from_bytes(hashlib.sha256(data).digest()[:8], signed=True)


def printable(name: str) -> str:
    """A file name as valid text: bytes that are not UTF-8 become `\\xNN`."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
