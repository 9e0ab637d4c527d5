"""Counting each image once: what is new to a stream, and recording a window as consumed."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from sqlalchemy import Connection

from monitor.imaging.decoders import decode_in_child
from monitor.imaging.loading import Reading
from monitor.imaging.preprocessing import Preprocessing
from monitor.sources.item import Item, LostItem, UnreadableImage, fingerprint
from monitor.windows.pending import PendingImage
from monitor.windows.scorer import Scored
from storage import baselines, history, ledger
from storage.database import Database
from storage.records import LedgerEntry, Stream, Thumbnail

RETRY_SECONDS = 7 * 86400
"""For how long an image that was sent to us is remembered, in case its sender retries."""


class Ledger:
    """A stream's memory of the images that it has consumed, which decides what is new."""

    def __init__(
        self, database: Database, stream: Stream, pending: Mapping[str, PendingImage] | None = None
    ) -> None:
        """`pending` are the images that are not stored yet. They count as consumed too."""
        self._database, self._stream = database, stream
        self._pending = {} if pending is None else pending
        self._failed_here: set[str] = set()
        """Unreadable images that this process has tried again, with the same result."""

    def unknown(self, items: Sequence[Item]) -> list[Item]:
        """Returns the items that may be new, without reading them. Scans call it."""
        unqueued = [item for item in items if not self._waits_to_be_read(item)]
        return [item for item, _ in self._changed(unqueued)]

    def new(self, items: Sequence[Item]) -> list[Item]:
        """Returns the items whose content is new. It reads those whose stamp has changed."""
        fresh, restamped = [], {}
        for item, entry in self._changed(items):
            same = _as_same_image(item, entry) if entry else None
            if same is None:
                fresh.append(item)
                continue
            if not same.readable:
                self._failed_here.add(item.identity)
            if (image := self._pending.get(item.identity)) and image.entry:
                image.entry = same
            elif same != entry:
                restamped[item.identity] = same
        if restamped:
            with self._database.writing() as connection:
                ledger.record(connection, self._stream, restamped)
        return fresh

    def leave_out(self, items: Sequence[Item]) -> Stream:
        """Counts these as lost or skipped, for good. Returns the stream's new totals."""
        entries = {item.identity: _unscored_entry(item) for item in items}
        losses = [item.images for item in items if isinstance(item, LostItem)]
        with self._database.writing() as connection:
            ledger.record(connection, self._stream, entries)
            return history.add_to_totals(
                connection, self._stream, lost=sum(losses), skipped=len(items) - len(losses)
            )

    def _waits_to_be_read(self, item: Item) -> bool:
        image = self._pending.get(item.identity)
        return bool(image and (unread := image.unread) and unread.stamp == item.stamp)

    def _changed(self, items: Sequence[Item]) -> list[tuple[Item, LedgerEntry | None]]:
        names = [item.identity for item in items]
        stored = self._look_up(names)
        entries = (
            image.entry if (image := self._pending.get(name)) and image.entry else stored.get(name)
            for name in names
        )
        pairs = zip(items, entries, strict=True)
        return [(item, entry) for item, entry in pairs if not entry or self._in_doubt(item, entry)]

    def _look_up(self, names: Sequence[str]) -> dict[str, LedgerEntry]:
        """Returns the stored entries. Files that were missing are back, so they lose their mark."""
        with self._database.reading() as connection:
            stored = ledger.look_up(connection, self._stream, names)
        if back := [name for name, entry in stored.items() if ledger.is_marked_missing(entry)]:
            with self._database.writing() as connection:
                ledger.mark_present(connection, self._stream, back)
        return stored | {name: stored[name]._replace(forget_at=None) for name in back}

    def _in_doubt(self, item: Item, entry: LedgerEntry) -> bool:
        """Whether to read the item again: it has changed, or it failed and may work now.

        A mount may have come back since, or a decoder may have been installed.
        """
        never_read = entry.digest == 0
        untried = not entry.readable and (never_read or item.identity not in self._failed_here)
        return entry.stamp != item.stamp or untried


def store_window(
    connection: Connection,
    stream: Stream,
    entries: Mapping[str, LedgerEntry],
    scored: Scored,
    thumbnails: Sequence[Thumbnail],
) -> Stream:
    """Writes a window's result with its ledger entries. Returns the stream's new totals."""
    ledger.record(connection, stream, entries)
    if scored.learnt and scored.memory:
        baselines.save(connection, stream, scored.result.bundle, scored.memory.baseline.learnt)
    return history.add_window(connection, stream, scored.result, scored.images, thumbnails)


def entries_of(readings: Iterable[Reading]) -> dict[str, LedgerEntry]:
    """Returns the entries by identity. Of a file that was read twice, the later version wins."""
    in_order = sorted(readings, key=lambda reading: reading.item.touched_at)
    return {reading.item.identity: entry_of(reading) for reading in in_order}


def entry_of(reading: Reading) -> LedgerEntry:
    item = reading.item
    forget_at = int(time.time()) + RETRY_SECONDS if item.transient else None
    return LedgerEntry(item.stamp, reading.digest, reading.size, reading.error is None, forget_at)


def _unscored_entry(item: Item) -> LedgerEntry:
    """The entry has the content's digest, so that touching the file does not make it new."""
    reading = Reading(item)
    with suppress(UnreadableImage):
        data = item.read()
        reading.digest, reading.size = fingerprint(data), len(data)
    return entry_of(reading)


def _as_same_image(item: Item, entry: LedgerEntry) -> LedgerEntry | None:
    """Returns the entry with the item's new stamp, or None if the item is now another image."""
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
