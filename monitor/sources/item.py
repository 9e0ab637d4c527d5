"""Items: references to images, which every source offers and which are read only when scored."""

import hashlib
from dataclasses import dataclass, field
from typing import ClassVar

MAX_IMAGE_BYTES = 512 * 2**20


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
    """A cheap number that changes whenever the content may have changed."""
    touched_at: float = 0
    """When it was last written, if a writer may still be at work on it."""
    size: int = 0
    """The size of the encoded image, in bytes."""
    late: bool = field(default=False, kw_only=True)
    """Whether its live stream has shown newer images already, so that it is only history."""

    transient: ClassVar[bool] = False
    """Whether it was sent to us. If so, the ledger keeps it only while a retry may come."""

    @property
    def identity(self) -> str:
        """The name under which the ledger records it."""
        return self.key

    @property
    def remote(self) -> bool:
        """Whether it is read over a network, so that many reads should run at once."""
        return False

    def read(self) -> bytes:
        """The encoded image. Raises `UnreadableImage`."""
        raise NotImplementedError

    def release(self) -> None:
        """Frees its bytes. It will not be read again, and its window may stay open for long."""

    def check_size(self) -> None:
        if self.size > MAX_IMAGE_BYTES:
            raise UnreadableImage(f"{self.size:,} bytes is over the limit of {MAX_IMAGE_BYTES:,}")


@dataclass(slots=True)
class SentItem(Item):
    """An image that came with its bytes."""

    data: bytes = b""
    name: str = ""
    """Its identity, where the key is the sender's choice and may not be unique."""
    transient = True

    @property
    def identity(self) -> str:
        return self.name or self.key

    def read(self) -> bytes:
        return self.data

    def release(self) -> None:
        self.data = b""


@dataclass(slots=True)
class BrokenItem(Item):
    """Stands for something that should have held images, so that the fault is counted."""

    reason: str = ""

    def read(self) -> bytes:
        raise UnreadableImage(self.reason)


@dataclass(slots=True)
class LostItem(BrokenItem):
    """Stands for images that their source dropped before they could be read."""

    images: int = 1
    transient = True


def fingerprint(data: bytes | memoryview) -> int:
    """A signed 64-bit hash, so that it fits an SQL integer."""
    return int.from_bytes(hashlib.sha256(data).digest()[:8], signed=True)


def printable(name: str) -> str:
    """A file name as valid text: NUL, and bytes that are not UTF-8, become `\\xNN`."""
    text = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return text.replace("\0", "\\x00")
