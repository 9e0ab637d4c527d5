"""Counting each image once: what is new to a stream, and recording a window as consumed."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from sqlalchemy import Connection

from monitor.imaging.decoders import decode_in_child
from monitor.imaging.loading import Reading
from monitor.imaging.preprocessing import Preprocessing
from monitor.sources.item import Item, LostItem, UnreadableImage, fingerprint
from monitor.windows.scorer import Scored
from monitor.windows.window import Window
from storage import history, ledger
from storage.database import Database
from storage.records import LedgerEntry, Stream, Thumbnail

RETRY_SECONDS = 7 * 86400
"""For how long an image that was sent to us is known again."""


class Ledger:
    def __init__(self, database: Database, stream: Stream) -> None:
        self._database = database
        self._stream = stream
        self._in_flight: dict[str, LedgerEntry] = {}
        """Read, and in a window that is not stored yet."""
        self._newest: dict[str, Reading] = {}
        self._failed_here: set[str] = set()
        self._reserved: dict[str, int] = {}

    def unknown(self, items: Sequence[Item]) -> list[Item]:
        """Items that may be new, judged without reading them."""
        free = [item for item in items if self._reserved.get(item.identity) != item.stamp]
        return [item for item, _ in self._changed(free)]

    def reserve(self, items: Sequence[Item]) -> None:
        """These are about to be read. That may take long, and a scan must not offer them again."""
        self._reserved |= {item.identity: item.stamp for item in items}

    def any_reserved(self, items: Sequence[Item]) -> bool:
        return any(item.identity in self._reserved for item in items)

    def new(self, items: Sequence[Item]) -> list[Item]:
        """Items whose content has not been consumed under their identity."""
        fresh, restamped = [], {}
        for item, entry in self._changed(items):
            same = _as_same_image(item, entry) if entry else None
            if same is None:
                fresh.append(item)
                continue
            if not same.readable:
                self._failed_here.add(item.identity)
            if item.identity in self._in_flight:
                self._in_flight[item.identity] = same
            elif same != entry:
                restamped[item.identity] = same
        if restamped:
            with self._database.writing() as connection:
                ledger.record(connection, self._stream, restamped)
        return fresh

    def leave_out(self, items: Sequence[Item]) -> Stream:
        """Count these as lost or skipped, never to be scored. Returns the stream's new totals."""
        entries = {item.identity: _unscored_entry(item) for item in items}
        losses = [item.images for item in items if isinstance(item, LostItem)]
        with self._database.writing() as connection:
            ledger.record(connection, self._stream, entries)
            totals = history.add_to_totals(
                connection, self._stream, lost=sum(losses), skipped=len(items) - len(losses)
            )
        for identity in entries.keys() & self._newest:
            del self._in_flight[identity], self._newest[identity]
        return totals

    def begin(self, reading: Reading) -> None:
        self._in_flight[reading.item.identity] = _entry(reading)
        self._newest[reading.item.identity] = reading
        self._reserved.pop(reading.item.identity, None)

    def store(
        self,
        connection: Connection,
        window: Window,
        scored: Scored,
        thumbnails: Sequence[Thumbnail],
    ) -> Stream:
        """Write the result with the images that it consumed. Returns the stream's new totals."""
        # A key that was overwritten can be here twice, or skipped since. Its last version wins.
        readings = sorted(window.readings, key=lambda reading: reading.item.touched_at)
        entries = {r.item.identity: _entry(r) for r in readings if r.item.identity in self._newest}
        ledger.record(connection, self._stream, entries)
        return history.add_window(
            connection, self._stream, scored.result, scored.images, thumbnails
        )

    def finish(self, readings: Iterable[Reading]) -> None:
        """Call once their window is committed."""
        for reading in readings:
            if self._newest.get(identity := reading.item.identity) is reading:
                del self._in_flight[identity], self._newest[identity]

    def _changed(self, items: Sequence[Item]) -> list[tuple[Item, LedgerEntry | None]]:
        names = [item.identity for item in items]
        with self._database.reading() as connection:
            stored = ledger.look_up(connection, self._stream, names)
        entries = (self._in_flight.get(name) or stored.get(name) for name in names)
        pairs = zip(items, entries, strict=True)
        return [(item, entry) for item, entry in pairs if not entry or self._in_doubt(item, entry)]

    def _in_doubt(self, item: Item, entry: LedgerEntry) -> bool:
        """A failure may not be the file's own: a mount that hiccuped, a decoder since installed."""
        never_read = entry.digest == 0
        untried = not entry.readable and (never_read or item.identity not in self._failed_here)
        return entry.stamp != item.stamp or untried


def _entry(reading: Reading) -> LedgerEntry:
    item = reading.item
    forget_at = int(time.time()) + RETRY_SECONDS if item.transient else None
    return LedgerEntry(item.stamp, reading.digest, reading.size, reading.error is None, forget_at)


def _unscored_entry(item: Item) -> LedgerEntry:
    """With its content's digest, so that a file that is only touched is not drawn again."""
    reading = Reading(item)
    with suppress(UnreadableImage):
        data = item.read()
        reading.digest, reading.size = fingerprint(data), len(data)
    return _entry(reading)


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
    return entry._replace(stamp=item.stamp, digest=fingerprint(data), size=len(data))


def _decodes(data: bytes) -> bool:
    return len(decode_in_child([data], Preprocessing(size=16), thumbnails=False).pixels) > 0
