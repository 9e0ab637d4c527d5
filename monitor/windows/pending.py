"""The record of an image between being taken from its source and being stored."""

from dataclasses import dataclass

from monitor.imaging.loading import Reading
from monitor.sources.item import Item
from storage.records import LedgerEntry


@dataclass(slots=True)
class PendingImage:
    """All that a live stream knows of one image that is in no stored window yet.

    A file can be rewritten at any time, so one version may wait to be measured while an
    earlier one already sits in a window.
    """

    unread: Item | None = None
    """The version that waits to be measured."""
    reading: Reading | None = None
    """The newest version that was measured."""
    entry: LedgerEntry | None = None
    """That version as a ledger entry. It stands in for the stored one until its window is."""
    writer_deadline: float = 0
    """If that version was unreadable: until when, on the monotonic clock, it may be finished."""

    @property
    def failure(self) -> Reading | None:
        """The newest reading, if it failed."""
        return self.reading if self.reading and self.reading.error else None
