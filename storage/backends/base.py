"""What a kind of database must do."""

from contextlib import AbstractContextManager
from typing import Protocol

from sqlalchemy import Connection

BUSY_SECONDS = 10


class StorageError(Exception):
    """The database cannot be used, for the reason in the message."""


class ClaimLost(StorageError):
    """What this process remembers of the database may be wrong now, so it must not go on."""


class Backend(Protocol):
    name: str
    """For messages, so it holds no password."""

    def reading(self) -> AbstractContextManager[Connection]: ...

    def writing(self) -> AbstractContextManager[Connection]: ...

    def migrating(self) -> AbstractContextManager[Connection]:
        """Like `writing`, and one process at a time."""

    def claim(self, digest: bytes, refusal: str) -> AbstractContextManager[object]:
        """A lock that ends if the process dies. Raises `StorageError(refusal)` if it is taken."""

    def close(self) -> None: ...
