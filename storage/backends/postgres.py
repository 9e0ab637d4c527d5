"""The PostgreSQL backend."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec

from sqlalchemy import (
    URL,
    BigInteger,
    ColumnElement,
    Connection,
    Integer,
    cast,
    create_engine,
    event,
    func,
    select,
    text,
)
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.exc import DBAPIError

from storage.backends import session_names
from storage.backends.base import BUSY_SECONDS, ClaimLost, ClaimRefused, StorageError

MIGRATION_LOCK = b"monitor\0"
# A server that went silent must become an error, not a daemon that hangs.
TIMEOUTS = {"connect_timeout": "10", "keepalives_idle": "15", "tcp_user_timeout": "30000"}
# And the server must notice a client that went silent. By default that takes it two hours.
KEEPALIVES = """
SET tcp_keepalives_idle = 15;
SET tcp_keepalives_interval = 5;
SET tcp_keepalives_count = 3;
SET tcp_user_timeout = 30000
"""
OTHER_SESSIONS = text(
    "SELECT pid, application_name FROM pg_stat_activity "
    "WHERE datname = current_database() AND usename = current_user AND pid != pg_backend_pid()"
)
ANY_LOCK_OF = text("SELECT EXISTS (SELECT FROM pg_locks WHERE pid = ANY(:pids))")


class Postgres:
    """Transactions and claims on a PostgreSQL server.

    Claims are advisory locks, and every write goes through the session that holds them. So a
    process that lost its session writes nothing until it has its claims back.

    The server may still keep a session whose client is gone. A new session ends those that are
    provably dead, and leaves the rest to the server's keepalives.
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
        event.listen(self._engine, "connect", _configure)
        self._turn = threading.Lock()
        self._session_name = session_names.new_name()
        self._session: Connection | None = None
        self._claims: dict[bytes, str] = {}
        self._released: list[bytes] = []
        """Claims that have ended, and that the session has yet to unlock."""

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
                while self._released:
                    self._session.scalar(
                        select(func.pg_advisory_unlock(_key(self._released.pop())))
                    )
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
            # A session is granted a lock that it already has.
            if digest in self._claims or not _lock(connection, digest):
                raise ClaimRefused(refusal)
            self._claims[digest] = refusal
        try:
            yield
        finally:
            del self._claims[digest]
            self._released.append(digest)
            # In an outage, each of many claims would wait for a connection of its own.
            if self._session is not None and not self._session.invalidated:
                with suppress(DBAPIError, StorageError), self.writing():
                    pass

    def close(self) -> None:
        if self._session is not None:
            self._session.close()
            self._session = None
        self._engine.dispose()

    def _open_session(self) -> Connection:
        session = self._engine.connect()
        try:
            with session.begin():
                session.exec_driver_sql(f"SET lock_timeout = '{BUSY_SECONDS}s'")
                session.scalar(
                    select(func.set_config("application_name", self._session_name, False))
                )
            # The name is committed first, so that a session that holds a claim always has it.
            with session.begin():
                self._end_dead_sessions(session)
                self._released.clear()
                for digest, refusal in self._claims.copy().items():
                    if not _lock(session, digest):
                        raise ClaimLost(refusal)
        except BaseException:
            # Discard the connection: back in the pool, it would keep any locks that it took.
            session.invalidate()
            raise
        return session

    def _end_dead_sessions(self, session: Connection) -> None:
        """Ends our own earlier sessions, and those of processes that died on this machine."""
        dead = [
            pid
            for pid, name in session.execute(OTHER_SESSIONS)
            if name == self._session_name or session_names.has_died(name or "")
        ]
        for pid in dead:
            session.scalar(select(func.pg_terminate_backend(cast(pid, Integer))))
        deadline = time.monotonic() + BUSY_SECONDS
        while dead and session.scalar(ANY_LOCK_OF, {"pids": dead}):
            if time.monotonic() > deadline:
                raise StorageError(f"database {self.name} has not yet ended a dead session of ours")
            time.sleep(0.05)


def _configure(connection: DBAPIConnection, _: object) -> None:
    # Connection poolers refuse these as options at the start.
    connection.cursor().execute(KEEPALIVES)
    connection.commit()


def _key(digest: bytes) -> ColumnElement[int]:
    return cast(int.from_bytes(digest, signed=True), BigInteger)


def _lock(connection: Connection, digest: bytes) -> bool:
    return bool(connection.scalar(select(func.pg_try_advisory_lock(_key(digest)))))
