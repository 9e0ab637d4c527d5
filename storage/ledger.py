"""Stores the ledger: one small row for each source key that a stream has consumed.

It is kept apart from the results, so that pruning them makes no image count again.
"""

import hashlib
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import (
    Connection,
    Delete,
    Select,
    Table,
    Update,
    bindparam,
    delete,
    func,
    or_,
    select,
    tuple_,
    update,
)

from storage.batching import execute_batched
from storage.records import LedgerEntry, Stream
from storage.tables import ledger
from storage.upsert import upsert_statement

HASHES_PER_QUERY = 1000
MISSING_MARK = 2**62
"""From here up, `forget_at` is no time, but this plus the roll call that first missed the file.

So `forget` leaves it: only a scan of the folder can tell that the file has not come back.
"""


def look_up(connection: Connection, stream: Stream, keys: Sequence[str]) -> dict[str, LedgerEntry]:
    key_of = {key_hash(key): key for key in keys}
    rows = rows_by_hash(connection, ledger, LedgerEntry._fields, stream, list(key_of))
    return {key_of[row[0]]: LedgerEntry._make(row[1:]) for row in rows}


def record(connection: Connection, stream: Stream, entries: Mapping[str, LedgerEntry]) -> None:
    now = int(time.time())
    rows = [
        (stream.id, key_hash(key), stamp, digest, size, readable, now, forget_at)
        for key, (stamp, digest, size, readable, forget_at) in entries.items()
    ]
    statement = upsert_statement(connection.dialect.name, ledger, tuple(ledger.c.keys()))
    execute_batched(connection, statement, rows)


def forget(connection: Connection, now: float, most: int) -> int:
    """Remove entries whose time is up. Returns how many."""
    expired = select(*ledger.primary_key).where(ledger.c.forget_at < int(now)).limit(most)
    return connection.execute(
        delete(ledger).where(tuple_(*ledger.primary_key).in_(expired))
    ).rowcount


def file_entries(
    connection: Connection, stream: Stream, after: bytes, most: int
) -> Sequence[tuple[bytes, int | None]]:
    """Returns the next hashes of entries that do not expire, each with its mark if it has one."""
    query = (
        select(ledger.c.key_hash, ledger.c.forget_at - MISSING_MARK)
        .where(ledger.c.stream_id == stream.id, ledger.c.key_hash > after)
        .where(or_(ledger.c.forget_at.is_(None), ledger.c.forget_at >= MISSING_MARK))
        .order_by(ledger.c.key_hash)
        .limit(most)
    )
    return connection.execute(query).all()


def is_marked_missing(entry: LedgerEntry) -> bool:
    return entry.forget_at is not None and entry.forget_at >= MISSING_MARK


def latest_mark(connection: Connection, stream: Stream) -> int:
    """Returns the number of the last roll call whose mark is on an entry, or 0."""
    query = select(func.max(ledger.c.forget_at)).where(ledger.c.stream_id == stream.id)
    return max(0, (connection.scalar(query) or 0) - MISSING_MARK)


def mark_missing(
    connection: Connection, stream: Stream, hashes: Sequence[bytes], roll_call: int
) -> None:
    _change(connection, update(ledger).values(forget_at=MISSING_MARK + roll_call), stream, hashes)


def mark_present(connection: Connection, stream: Stream, keys: Sequence[str]) -> None:
    _change(connection, update(ledger).values(forget_at=None), stream, list(map(key_hash, keys)))


def forget_missing(connection: Connection, stream: Stream, hashes: Sequence[bytes]) -> None:
    """Removes these entries, unless their files have been seen in the meantime."""
    _change(connection, delete(ledger).where(ledger.c.forget_at >= MISSING_MARK), stream, hashes)


def _change(
    connection: Connection, statement: Update | Delete, stream: Stream, hashes: Sequence[bytes]
) -> None:
    for start in range(0, len(hashes), HASHES_PER_QUERY):
        chosen = ledger.c.key_hash.in_(hashes[start : start + HASHES_PER_QUERY])
        connection.execute(statement.where(ledger.c.stream_id == stream.id, chosen))


def key_hash(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()[:16]


def rows_by_hash(
    connection: Connection,
    table: Table,
    columns: tuple[str, ...],
    stream: Stream,
    hashes: Sequence[bytes],
) -> Iterator[Sequence[Any]]:
    """Yields `key_hash` and these columns, for the stream's rows that have one of the hashes."""
    for start in range(0, len(hashes), HASHES_PER_QUERY):
        values = {"stream": stream.id, "hashes": hashes[start : start + HASHES_PER_QUERY]}
        yield from connection.execute(_by_hash(table, columns), values).all()


@cache
def _by_hash(table: Table, columns: tuple[str, ...]) -> Select[Any]:
    return select(table.c.key_hash, *(table.c[name] for name in columns)).where(
        table.c.stream_id == bindparam("stream"),
        table.c.key_hash.in_(bindparam("hashes", expanding=True)),
    )
