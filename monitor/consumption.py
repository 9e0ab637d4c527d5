"""Counting each image once: what is new to a stream, and recording a window as consumed."""

from collections.abc import Iterable, Sequence

from sqlalchemy import Connection

from monitor.imaging.decode import decode
from monitor.imaging.loading import Reading
from monitor.imaging.preprocessing import Preprocessing
from monitor.scorer import Scored
from monitor.scoring.window import Window
from monitor.sources.item import Item, UnreadableImage, fingerprint
from storage import history, ledger
from storage.database import Database
from storage.records import LedgerEntry, Stream


class Consumption:
    def __init__(self, database: Database, stream: Stream) -> None:
        self._database = database
        self._stream = stream
        self._in_flight: dict[str, LedgerEntry] = {}
        """Read, and in a window that is not stored yet."""
        self._newest: dict[str, Reading] = {}
        self._failed_here: set[str] = set()

    def changed(self, items: Sequence[Item]) -> list[tuple[Item, LedgerEntry | None]]:
        """Items that may be new, each with what is known of its key."""
        with self._database.reading() as connection:
            stored = ledger.look_up(connection, self._stream, [item.key for item in items])
        pairs = ((item, self._in_flight.get(item.key) or stored.get(item.key)) for item in items)
        return [(item, entry) for item, entry in pairs if not entry or self._in_doubt(item, entry)]

    def _in_doubt(self, item: Item, entry: LedgerEntry) -> bool:
        """A failure may not be the file's own: a mount that hiccuped, a decoder since installed."""
        never_read = entry.digest == 0
        untried = not entry.readable and (never_read or item.key not in self._failed_here)
        return entry.stamp != item.stamp or untried

    def new(self, items: Sequence[Item]) -> list[Item]:
        """Items whose content has not been consumed under their key."""
        fresh, restamped = [], {}
        for item, entry in self.changed(items):
            same = _as_same_image(item, entry) if entry else None
            if same is None:
                fresh.append(item)
                continue
            if not same.readable:
                self._failed_here.add(item.key)
            if item.key in self._in_flight:
                self._in_flight[item.key] = same
            elif same != entry:
                restamped[item.key] = same
        if restamped:
            with self._database.writing() as connection:
                ledger.record(connection, self._stream, restamped)
        return fresh

    def begin(self, reading: Reading) -> None:
        self._in_flight[reading.item.key] = _entry(reading)
        self._newest[reading.item.key] = reading

    def store(self, connection: Connection, window: Window, scored: Scored) -> Stream:
        """Write the result with the images that it consumed. Returns the stream's new totals."""
        # A key that was overwritten can be here twice; its last version must win.
        readings = sorted(window.readings, key=lambda reading: reading.item.touched_at)
        ledger.record(connection, self._stream, {r.item.key: _entry(r) for r in readings})
        return history.add_window(connection, self._stream, scored.result, scored.images)

    def finish(self, readings: Iterable[Reading]) -> None:
        """Call once their window is committed."""
        for reading in readings:
            if self._newest.get(reading.item.key) is reading:
                del self._in_flight[reading.item.key], self._newest[reading.item.key]


def _entry(reading: Reading) -> LedgerEntry:
    return LedgerEntry(reading.item.stamp, reading.digest, reading.size, reading.error is None)


def _as_same_image(item: Item, entry: LedgerEntry) -> LedgerEntry | None:
    """The entry under the item's new stamp, unless the item holds another image."""
    try:
        data = item.read()
    except UnreadableImage:
        # Gone, or no longer ours to read. The stamp stays old, so it is looked at again.
        return entry
    # Some formats decode before their last bytes are written; the finished file is the same image.
    content = data[: entry.size] if entry.readable else data
    if fingerprint(content) != entry.digest or (not entry.readable and _decodes(data)):
        return None
    return entry._replace(stamp=item.stamp)


def _decodes(data: bytes) -> bool:
    try:
        return bool(decode(data, Preprocessing(size=16)))
    except UnreadableImage:
        return False
