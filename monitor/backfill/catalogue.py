"""The images of a run, sorted on disk, so that memory does not grow with the archive."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import fields
from operator import attrgetter

from monitor.common.errors import MonitorError
from monitor.sources.files import name_order
from monitor.sources.item import Item

SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE listed (stream TEXT, name BLOB, item BLOB);
CREATE TABLE queued (stream TEXT, folder BLOB, made_at REAL, name BLOB, item BLOB);
"""


class Catalogue:
    """A temporary SQLite list of a backfill's images, which can be read back in time order."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._kinds: list[type[Item]] = []
        self._fields: list[list[str]] = []
        connection.executescript(SCHEMA)

    def add(self, images: Iterable[tuple[str, Item]]) -> None:
        """Adds images, each with the name of its stream."""
        rows = ((stream, _name(item.key), self._packed(item)) for stream, item in images)
        self._connection.executemany("INSERT INTO listed VALUES (?, ?, ?)", rows)

    def streams(self) -> list[str]:
        query = "SELECT DISTINCT stream FROM listed ORDER BY stream"
        self._connection.execute("CREATE INDEX IF NOT EXISTS by_name ON listed (stream, name)")
        return [stream for (stream,) in self._connection.execute(query)]

    def listed(self, stream: str) -> Iterator[Item]:
        """Yields each key once. If a tar has a name twice, the later wins, as in unpacking."""
        query = "SELECT item, max(rowid) FROM listed WHERE stream = ? GROUP BY name"
        return (self._unpacked(item) for item, _ in self._connection.execute(query, [stream]))

    def enqueue(self, stream: str, items: Iterable[Item]) -> None:
        rows = (
            (stream, _name(item.folder), item.made_at, _name(item.key), self._packed(item))
            for item in items
        )
        self._connection.executemany("INSERT INTO queued VALUES (?, ?, ?, ?, ?)", rows)

    def queued(self, stream: str, *, by_folder: bool) -> Iterator[Item]:
        order = "folder, made_at, name" if by_folder else "made_at, name"
        query = f"SELECT item FROM queued WHERE stream = ? ORDER BY {order}"
        return (self._unpacked(item) for (item,) in self._connection.execute(query, [stream]))

    def _packed(self, item: Item) -> bytes:
        """Pickles only the item's values. Pickling the item takes several times as long."""
        if (kind := type(item)) not in self._kinds:
            self._kinds.append(kind)
            self._fields.append([each.name for each in fields(kind)])
        number = self._kinds.index(kind)
        return pickle.dumps((number, attrgetter(*self._fields[number])(item)))

    def _unpacked(self, packed: bytes) -> Item:
        number, values = pickle.loads(packed)
        kind: type[Item] = self._kinds[number]
        return kind(**dict(zip(self._fields[number], values, strict=True)))


@contextmanager
def open_catalogue() -> Iterator[Catalogue]:
    try:
        # With no name, SQLite keeps it in a temporary file that goes even if we are killed.
        with closing(sqlite3.connect("")) as connection:
            yield Catalogue(connection)
    except sqlite3.OperationalError as error:
        raise MonitorError(f"cannot keep the list of images: {error}; set TMPDIR") from error


def _name(path: str) -> bytes:
    return name_order(path).encode(errors="surrogateescape")
