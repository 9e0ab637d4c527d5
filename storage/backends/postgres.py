"""The PostgreSQL backend."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec

from sqlalchemy import URL, BigInteger, ColumnElement, Connection, cast, create_engine, func, select
from sqlalchemy.exc import DBAPIError

from storage.backends.base import BUSY_SECONDS, ClaimLost, StorageError

MIGRATION_LOCK = b"monitor\0"
# A server that went silent must become an error, not a daemon that hangs.
TIMEOUTS = {"connect_timeout": "10", "keepalives_idle": "15", "tcp_user_timeout": "30000"}


class Postgres:
    """Transactions and claims on a PostgreSQL server.

    Claims are advisory locks, and every write goes through the session that holds them. So a
    process that lost its session writes nothing until it has its claims back.
    """

    def __init__(self, url: URL) -> None:
        if not find_spec("psycopg"):
            raise StorageError(
                "PostgreSQL needs the `postgres` extra: pip install 'psycopg[binary]'"
            )
        self.name = url.set(drivername="postgresql", query={}).render_as_string()
        self._engine = create_engine(
            url.set(drivername="postgresql+psycopg", query={**TIMEOUTS, **url.query}),
            pool_pre_ping=True,
            hide_parameters=True,
        )
        self._turn = threading.Lock()
        self._session: Connection | None = None
        self._claims: dict[bytes, str] = {}

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._engine.connect() as connection:
            yield connection.execution_options(isolation_level="REPEATABLE READ")

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        if not self._turn.acquire(timeout=BUSY_SECONDS):
            raise StorageError(f"database {self.name} is busy")
        try:
            if self._session is None or self._session.invalidated:
                self._session = self._open_session()
            with self._session.begin():
                yield self._session
        finally:
            self._turn.release()

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        with self.writing() as connection:
            connection.execute(select(func.pg_advisory_xact_lock(_key(MIGRATION_LOCK))))
            yield connection

    @contextmanager
    def claim(self, digest: bytes, refusal: str) -> Iterator[None]:
        with self.writing() as connection:
            _lock(connection, digest, StorageError(refusal))
            self._claims[digest] = refusal
        try:
            yield
        finally:
            del self._claims[digest]
            # A session that is gone has already released its locks.
            with suppress(DBAPIError, StorageError), self.writing() as connection:
                connection.execute(select(func.pg_advisory_unlock(_key(digest))))

    def close(self) -> None:
        if self._session is not None:
            self._session.close()
        self._engine.dispose()

    def _open_session(self) -> Connection:
        session = self._engine.connect()
        try:
            with session.begin():
                session.exec_driver_sql(f"SET lock_timeout = '{BUSY_SECONDS}s'")
                for digest, refusal in self._claims.items():
                    _lock(session, digest, ClaimLost(refusal))
        except BaseException:
            # Discard the connection: back in the pool, it would keep any locks that it took.
            session.invalidate()
            raise
        return session


def _key(digest: bytes) -> ColumnElement[int]:
    return cast(int.from_bytes(digest, signed=True), BigInteger)


def _lock(connection: Connection, digest: bytes, refusal: StorageError) -> None:
    if not connection.scalar(select(func.pg_try_advisory_lock(_key(digest)))):
        raise refusal
