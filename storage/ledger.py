"""What each stream has consumed: one small row a source key, apart from any results."""

import hashlib
import time
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, delete, select, tuple_

from storage.bulk import insert_rows, rows_by_hash
from storage.records import LedgerEntry, Stream
from storage.tables import ledger

_ENTRIES = "SELECT key_hash, stamp, digest, size, readable, forget_at FROM ledger"
_WRITTEN = ("stream_id", "key_hash", "recorded_at", *LedgerEntry._fields)


def look_up(connection: Connection, stream: Stream, keys: Sequence[str]) -> dict[str, LedgerEntry]:
    key_of = {key_hash(key): key for key in keys}
    rows = rows_by_hash(connection, _ENTRIES, stream.id, list(key_of))
    return {
        key_of[hashed]: LedgerEntry(stamp, digest, size, bool(readable), forget_at)
        for hashed, stamp, digest, size, readable, forget_at in rows
    }


def record(connection: Connection, stream: Stream, entries: Mapping[str, LedgerEntry]) -> None:
    now = int(time.time())
    rows = [(stream.id, key_hash(key), now, *entry) for key, entry in entries.items()]
    insert_rows(connection, ledger, _WRITTEN, rows, replacing=True)


def forget(connection: Connection, now: float, most: int) -> int:
    """Remove entries whose time is up. Returns how many."""
    expired = select(*ledger.primary_key).where(ledger.c.forget_at < int(now)).limit(most)
    return connection.execute(
        delete(ledger).where(tuple_(*ledger.primary_key).in_(expired))
    ).rowcount


def key_hash(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()[:16]
