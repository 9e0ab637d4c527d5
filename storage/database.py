"""Opening the database, bringing its schema up to date, and transactions."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DatabaseError, IntegrityError

from storage.records import Stream
from storage.tables import REVISION

BUSY_SECONDS = 10
MIGRATIONS = Path(__file__).with_name("migrations")


class StorageError(Exception):
    """The database cannot be used, for the reason in the message."""


def database_path(url: str) -> Path:
    """The file behind `sqlite:///PATH`. A bare path means the same."""
    try:
        parsed = make_url(url) if "://" in url else URL.create("sqlite", database=url)
    except (ArgumentError, ValueError) as error:
        raise StorageError("the database URL is malformed; use sqlite:///PATH") from error
    if parsed.get_backend_name() != "sqlite":
        raise StorageError(f"{parsed.drivername} databases are not supported; use sqlite:///PATH")
    if not parsed.database or parsed.database == ":memory:" or parsed.host or parsed.query:
        raise StorageError("the database URL must name a file and no more: sqlite:///PATH")
    return Path(parsed.database).expanduser()


class Database:
    def __init__(self, url: str, *, create: bool = True) -> None:
        self.path = database_path(url).resolve()
        if not create and not self.path.exists():
            raise StorageError(f"no database at {self.path}; name it with --db or --config")
        if not self.path.parent.is_dir():
            raise StorageError(f"no such folder for the database: {self.path.parent}")
        self._locks = Path(f"{self.path}-locks")
        self._writer = FileLock(self._locks / "writer", timeout=BUSY_SECONDS)
        self._engine = create_engine(
            URL.create("sqlite", database=str(self.path)),
            connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
            max_overflow=-1,
        )
        event.listen(self._engine, "connect", _configure)
        try:
            self._upgrade(create)
        except StorageError:
            self.close()
            raise

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One consistent snapshot."""
        with self._explained(), self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """All or nothing. Keep it short: other writers wait."""
        # Before 3.51.3, SQLite can corrupt its log when one process writes as another checkpoints.
        with self._explained(), self._hold(self._writer), self._engine.begin() as connection:
            # A read that later becomes a write would fail at once, whatever the busy timeout.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def claim(self, stream: Stream) -> Iterator[None]:
        """Be the only process that adds to this history. The claim ends if the process dies."""
        name = hashlib.sha256(repr((stream.model, stream.stream, stream.backfill_bundle)).encode())
        refusal = (
            f"another monitor process is writing the {stream.origin} history of "
            f"{stream.model}/{stream.stream} in {self.path}; stop it, or use another --stream"
        )
        with self._hold(FileLock(self._locks / name.hexdigest()[:16], timeout=0), refusal):
            yield

    @contextmanager
    def _hold(self, lock: FileLock, refusal: str | None = None) -> Iterator[None]:
        try:
            held = lock.acquire()
        except Timeout as error:
            raise StorageError(refusal or f"database {self.path} is locked") from error
        except OSError as error:
            raise StorageError(f"cannot write to {self._locks}: {error.strerror}") from error
        with held:
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise  # A fault of ours, which waiting will not cure.
        except DatabaseError as error:
            raise StorageError(f"database {self.path}: {error.orig}") from error

    def _upgrade(self, create: bool) -> None:
        with self.reading() as connection:
            tables = inspect(connection).get_table_names()
            found = None
            if "alembic_version" in tables:
                found = connection.scalar(text("SELECT version_num FROM alembic_version"))
        if found == REVISION:
            return
        if found is None and (tables or not create):
            raise StorageError(f"{self.path} is not a monitor database")
        if found is not None and not any(MIGRATIONS.glob(f"versions/{found}_*.py")):
            raise StorageError(
                f"{self.path} has schema {found}, and this monitor knows up to {REVISION}; "
                "upgrade monitor"
            )

        # Alembic is slow to import, and nearly every start can do without it.
        from alembic import command, config

        with self._explained(), self._hold(self._writer), self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with self.writing() as connection:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(settings, REVISION)


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = FULL")
