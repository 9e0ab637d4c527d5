"""The interface that each kind of database implements, and the errors that it raises."""

from contextlib import AbstractContextManager
from typing import Protocol

from sqlalchemy import Connection

BUSY_SECONDS = 10


class StorageError(Exception):
    """An error that says why the database cannot be used."""


class ClaimRefused(StorageError):
    """Another process holds the claim."""


class ClaimLost(StorageError):
    """An error that means that this process must stop: it lost its claim, or its database file.

    What it remembers of the database may be wrong now.
    """


class Backend(Protocol):
    """The transactions and locks that one kind of database provides."""

    name: str
    """Shown in messages, so it holds no password."""

    def reading(self) -> AbstractContextManager[Connection]: ...

    def writing(self) -> AbstractContextManager[Connection]: ...

    def migrating(self) -> AbstractContextManager[Connection]:
        """Like `writing`, and one process at a time."""

    def claim(self, digest: bytes, refusal: str) -> AbstractContextManager[object]:
        """A lock that ends if the process dies. Raises `ClaimRefused(refusal)` if it is taken."""

    def close(self) -> None: ...
