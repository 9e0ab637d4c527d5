"""What each stream has consumed: one small row a source key, apart from any results."""

import hashlib
import time
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, bindparam, select
from sqlalchemy.dialects.sqlite import insert

from storage.records import LedgerEntry, Stream
from storage.tables import ledger

KEYS_PER_QUERY = 1000

_LOOK_UP = select(ledger.c.key_hash, *(ledger.c[name] for name in LedgerEntry._fields)).where(
    ledger.c.stream_id == bindparam("stream"),
    ledger.c.key_hash.in_(bindparam("hashes", expanding=True)),
)


def look_up(connection: Connection, stream: Stream, keys: Sequence[str]) -> dict[str, LedgerEntry]:
    found = {}
    for start in range(0, len(keys), KEYS_PER_QUERY):
        key_of = {_hash(key): key for key in keys[start : start + KEYS_PER_QUERY]}
        rows = connection.execute(_LOOK_UP, {"stream": stream.id, "hashes": list(key_of)})
        for key_hash, *entry in rows.all():
            found[key_of[key_hash]] = LedgerEntry(*entry)
    return found


def record(connection: Connection, stream: Stream, entries: Mapping[str, LedgerEntry]) -> None:
    if not entries:
        return
    new = insert(ledger)
    upsert = new.on_conflict_do_update(
        index_elements=ledger.primary_key,
        set_={name: new.excluded[name] for name in (*LedgerEntry._fields, "recorded_at")},
    )
    shared = {"stream_id": stream.id, "recorded_at": int(time.time())}
    rows = [{"key_hash": _hash(key), **entry._asdict(), **shared} for key, entry in entries.items()]
    connection.execute(upsert, rows)


def _hash(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()[:16]
