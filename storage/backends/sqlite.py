"""The SQLite backend: one database file, with lock files beside it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, create_engine, event

from storage.backends.base import BUSY_SECONDS, ClaimLost, ClaimRefused, StorageError
from storage.backends.byte_locks import Taken, lock_byte


class Sqlite:
    """Transactions and claims on a SQLite file. Lock files make writers take turns."""

    def __init__(self, path: Path, *, create: bool) -> None:
        path = path.resolve()
        if not create and not path.exists():
            raise StorageError(f"no database at {path}; name it with --db or --config")
        if not path.parent.is_dir():
            raise StorageError(f"no such folder for the database: {path.parent}")
        self.name = str(path)
        self._inode: int | None = None
        self._locks = Path(f"{path}-locks")
        self._writer = FileLock(self._locks / "writer", timeout=BUSY_SECONDS)
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
            max_overflow=-1,
            hide_parameters=True,
        )
        event.listen(self._engine, "connect", _configure)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        if self._inode is not None and self._inode != self._present_inode():
            raise ClaimLost(f"database {self.name} was removed or replaced while it was in use")
        # Before 3.51.3, SQLite can corrupt its log when one process writes as another checkpoints.
        with self._turn(), self._engine.begin() as connection:
            # A read that later becomes a write would fail at once, whatever the busy timeout.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            self._inode = self._inode or self._present_inode()
            yield connection

    def migrating(self) -> AbstractContextManager[Connection]:
        with self._turn(), self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        return self.writing()

    def claim(self, digest: bytes, refusal: str) -> AbstractContextManager[object]:
        with self._locking(refusal):
            # Version 0.1.0 locks a file for each claim, and may still be running.
            if (own_file := self._locks / digest.hex()).exists():
                with FileLock(own_file, timeout=0):
                    pass
            claim = ExitStack()
            claim.enter_context(lock_byte(self._locks / "claims", int.from_bytes(digest) >> 2))
            return claim

    def close(self) -> None:
        self._engine.dispose()

    def _present_inode(self) -> int | None:
        """Used to notice a removed file: SQLite would go on writing to it, and lose it all."""
        try:
            return os.stat(self.name).st_ino
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StorageError(f"database {self.name}: {error.strerror}") from error

    def _turn(self) -> AbstractContextManager[object]:
        with self._locking(f"database {self.name} is locked"):
            return self._writer.acquire()

    @contextmanager
    def _locking(self, refusal: str) -> Iterator[None]:
        try:
            yield
        except (Timeout, Taken) as error:
            raise ClaimRefused(refusal) from error
        except OSError as error:
            raise StorageError(f"cannot write to {self._locks}: {error.strerror}") from error


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = FULL")
    # Each window touches pages all over a large ledger. Rarer checkpoints write each of them less.
    connection.execute("PRAGMA wal_autocheckpoint = 10000")
