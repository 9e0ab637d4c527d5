"""Forgetting the files that have left a watched folder for good, so that the ledger stays small."""

import time
from collections.abc import Callable, Iterable

import numpy as np

from storage import ledger
from storage.database import Database
from storage.records import Stream

ROLL_CALL_SECONDS = 3600
ROLL_CALLS_TO_FORGET = 7 * 24
ROWS_AT_ONCE = 5000


class Present:
    """The files that one scan saw, at 8 bytes each."""

    def __init__(self) -> None:
        self._hashes = bytearray()

    def add(self, keys: Iterable[str]) -> None:
        self._hashes += b"".join(ledger.key_hash(key)[:8] for key in keys)

    def sorted(self) -> np.ndarray:
        return np.sort(np.frombuffer(self._hashes, np.uint64))


class GoneFiles:
    """Compares a stream's ledger with a complete scan once an hour, in a *roll call*.

    A missing file's entry is marked with the call's number, and deleted a week of calls later.
    Calls are counted rather than days, so the time in which the daemon was off or the folder was
    away does not count, and nor does a jump of the clock. `Ledger` clears the mark of a file that
    it is shown again.
    """

    def __init__(self, database: Database, stream: Stream) -> None:
        self._database, self._stream = database, stream
        self._last_call: int | None = None
        self._called_at = time.monotonic()

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._called_at + ROLL_CALL_SECONDS

    def call_the_roll(self, present: Present, go_on: Callable[[], bool]) -> None:
        """`present` must be from a scan that had no error. `go_on` is asked between batches."""
        database, stream = self._database, self._stream
        self._called_at = time.monotonic()
        if self._last_call is None:
            # Calls that marked nothing are lost at a restart, which only keeps entries longer.
            with database.reading() as connection:
                self._last_call = ledger.latest_mark(connection, stream)
        call, here, after = self._last_call + 1, present.sorted(), b""
        overdue = self._last_call - ROLL_CALLS_TO_FORGET
        while go_on():
            with database.reading() as connection:
                rows = ledger.file_entries(connection, stream, after, ROWS_AT_ONCE)
            if not rows:
                break
            after = rows[-1][0]
            missing = [rows[at] for at in _missing([key for key, _ in rows], here)]
            unmarked = [key for key, mark in missing if mark is None]
            gone = [key for key, mark in missing if mark is not None and mark <= overdue]
            if unmarked or gone:
                with database.writing() as connection:
                    ledger.mark_missing(connection, stream, unmarked, call)
                    ledger.forget_missing(connection, stream, gone)
            # An empty folder in which nothing new has been may be a mount point with no mount.
            if unmarked or len(here):
                self._last_call = call


def _missing(hashes: list[bytes], here: np.ndarray) -> Iterable[int]:
    """Returns the places of the hashes that are not in the sorted array."""
    short = np.frombuffer(b"".join(each[:8] for each in hashes), np.uint64)
    absent = np.searchsorted(here, short, "left") == np.searchsorted(here, short, "right")
    return list(map(int, np.flatnonzero(absent)))
