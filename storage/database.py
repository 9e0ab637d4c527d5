"""Opens the database, brings its schema up to date, and provides transactions."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError

from storage.backends.base import Backend
from storage.backends.base import ClaimLost as ClaimLost
from storage.backends.base import ClaimRefused as ClaimRefused
from storage.backends.base import StorageError as StorageError
from storage.backends.postgres import Postgres
from storage.backends.sqlite import Sqlite
from storage.records import Stream
from storage.tables import REVISION

MIGRATIONS = Path(__file__).with_name("migrations")
FORMS = "use sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME"


def locate(url: str) -> Path | URL:
    """The file behind `sqlite:///PATH` or a bare path, or else a PostgreSQL server's URL."""
    try:
        parsed = make_url(url) if "://" in url else URL.create("sqlite", database=url)
    except (ArgumentError, ValueError) as error:
        raise StorageError(f"the database URL is malformed; {FORMS}") from error
    if parsed.get_backend_name() in ("postgresql", "postgres"):
        # The rest of the password would be taken for the host, and shown in errors.
        if "@" in f"{parsed.host}{parsed.database}":
            raise StorageError(f"write the @ in the database password as %40; {FORMS}")
        return parsed
    if parsed.get_backend_name() != "sqlite":
        raise StorageError(f"{parsed.drivername} databases are not supported; {FORMS}")
    if not parsed.database or parsed.database == ":memory:" or parsed.host or parsed.query:
        raise StorageError("the database URL must name a file and no more: sqlite:///PATH")
    return Path(os.path.expanduser(parsed.database))


class Database:
    """An open SQLite or PostgreSQL database, with transactions and claims on histories."""

    def __init__(self, url: str, *, create: bool = True, upgrade: bool = True) -> None:
        place = locate(url)
        self._backend: Backend = (
            Sqlite(place, create=create) if isinstance(place, Path) else Postgres(place)
        )
        self.name = self._backend.name
        try:
            self.found = self._schema(create)
            """The schema's revision when the database was opened, or None if it was empty."""
            if upgrade and self.found != REVISION:
                self._upgrade()
        except StorageError:
            self.close()
            raise

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._backend.close()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A read transaction, which sees one consistent snapshot."""
        with self._explained(), self._backend.reading() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A write transaction, which is all or nothing. Keep it short: other writers wait."""
        with self._explained(), self._backend.writing() as connection:
            yield connection

    @contextmanager
    def claim(self, stream: Stream) -> Iterator[None]:
        """Be the only process that adds to this history. The claim ends if the process dies."""
        name = hashlib.sha256(repr((stream.model, stream.stream, stream.backfill_bundle)).encode())
        refusal = (
            f"another monitor process is writing the {stream.origin} history of "
            f"{stream.model}/{stream.stream} in {self.name}; stop it, or use another --stream"
        )
        with self._explained(), self._backend.claim(name.digest()[:8], refusal):
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise  # A bug of ours: as a StorageError it would be retried in vain.
        except DBAPIError as error:
            reason = str(error.orig).partition("\n")[0]
            raise StorageError(f"database {self.name}: {reason}") from error

    def _schema(self, create: bool) -> str | None:
        with self.reading() as connection:
            tables = inspect(connection).get_table_names()
            found: str | None = None
            if "alembic_version" in tables:
                found = connection.scalar(text("SELECT version_num FROM alembic_version"))
        if found is None and (tables or not create):
            raise StorageError(f"{self.name} is not a monitor database")
        if found is not None and not any(MIGRATIONS.glob(f"versions/{found}_*.py")):
            raise StorageError(
                f"{self.name} has schema {found}, and this monitor knows up to {REVISION}; "
                "upgrade monitor"
            )
        return found

    def _upgrade(self) -> None:
        # Alembic is slow to import, and nearly every start can do without it.
        from alembic import command, config

        with self._explained(), self._backend.migrating() as connection:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(settings, REVISION)
