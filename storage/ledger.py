"""What each stream has consumed: one small row a source key, apart from any results."""

import hashlib
import time
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, bindparam, delete, select, tuple_

from storage.records import LedgerEntry, Stream
from storage.tables import ledger
from storage.upsert import upsert

KEYS_PER_QUERY = 1000

_LOOK_UP = select(ledger.c.key_hash, *(ledger.c[name] for name in LedgerEntry._fields)).where(
    ledger.c.stream_id == bindparam("stream"),
    ledger.c.key_hash.in_(bindparam("hashes", expanding=True)),
)


def look_up(connection: Connection, stream: Stream, keys: Sequence[str]) -> dict[str, LedgerEntry]:
    found = {}
    for start in range(0, len(keys), KEYS_PER_QUERY):
        key_of = {key_hash(key): key for key in keys[start : start + KEYS_PER_QUERY]}
        rows = connection.execute(_LOOK_UP, {"stream": stream.id, "hashes": list(key_of)})
        for digest, *entry in rows.all():
            found[key_of[digest]] = LedgerEntry(*entry)
    return found


def record(connection: Connection, stream: Stream, entries: Mapping[str, LedgerEntry]) -> None:
    shared = {"stream_id": stream.id, "recorded_at": int(time.time())}
    rows = [
        {"key_hash": key_hash(key), **each._asdict(), **shared} for key, each in entries.items()
    ]
    upsert(connection, ledger, rows)


def forget(connection: Connection, now: float, most: int) -> int:
    """Remove entries whose time is up. Returns how many."""
    expired = select(*ledger.primary_key).where(ledger.c.forget_at < int(now)).limit(most)
    return connection.execute(
        delete(ledger).where(tuple_(*ledger.primary_key).in_(expired))
    ).rowcount


def key_hash(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()[:16]
