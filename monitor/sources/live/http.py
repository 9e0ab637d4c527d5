"""Images that are posted to the daemon. They wait in the database, so a restart loses none."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from monitor.config.settings import HttpSettings
from monitor.sources.item import Item, SentItem, fingerprint
from monitor.sources.live.base import BUFFER_BYTES, Source, SourceKind, StreamContext
from storage import spool
from storage.database import Database, StorageError
from storage.records import Spooled, Stream

REFUSAL_SECONDS = 10
"""For how long a failed post marks the source as down.

It cannot wait for a good post, because a load balancer sends none to a daemon that is not ready.
"""


class SpoolFull(Exception):
    """Too many posted images wait to be scored. The sender should try again later."""


@dataclass(slots=True)
class _Posted(SentItem):
    row: int = 0


class HttpSource(Source):
    """A source that reads posted images from the spool, a queue in the database."""

    has_own_thread = False

    def __init__(self, database: Database, stream: Stream, limit: int) -> None:
        """`limit` counts unread bytes only, so that an open window can always fill."""
        self._database, self._stream, self._limit = database, stream, limit
        self._waiting = self._bytes = 0
        self._accepting, self._counting = threading.Lock(), threading.Lock()
        self._last_row = 0
        self._refused_at = 0.0
        self._miscounted = False
        """Whether to count the spool again: a write that failed may have been committed."""
        self._settled: deque[int] = deque()
        self._recount()
        self.problem, self.recovered = None, True

    def __str__(self) -> str:
        return "taking images over HTTP"

    @property
    def backlog(self) -> int:
        return max(self._waiting, 0)

    def has_ready(self, folder: str = "") -> bool:
        return self.backlog > 0

    def accept(self, images: Sequence[Spooled]) -> int:
        """Stores all the images or none, from any thread. Returns how many were new."""
        named = {_identity(image): image for image in images}
        with self._accepting:
            if self.stopping:
                raise StorageError("the stream is closing")
            try:
                with self._database.writing() as connection:
                    new = spool.add(connection, self._stream, named)
                    size = sum(len(image.data) for image in new)
                    if new and self._waiting > 0 and self._bytes + size > self._limit:
                        raise SpoolFull
            except StorageError as error:
                self._miscounted = True
                self._refuse(str(error))
                raise
            except SpoolFull:
                self._refuse(f"the spool of {self._stream.model}/{self._stream.stream} is full")
                raise
            self._count(len(new), size)
        return len(new)

    def take(self, most: int) -> list[Item]:
        if self._miscounted:
            self._recount()
        if self._waiting <= 0:
            return []
        with self._database.reading() as connection:
            rows = spool.following(connection, self._stream, self._last_row, most, BUFFER_BYTES)
        self._last_row = max(rows, default=self._last_row)
        self._count(-len(rows), -sum(len(image.data) for image in rows.values()))
        return [
            _Posted(
                each.key,
                each.made_at,
                size=len(each.data),
                data=each.data,
                name=_identity(each),
                row=row,
            )
            for row, each in rows.items()
        ]

    def settled(self, items: Sequence[Item]) -> None:
        self._settled += [item.row for item in items if isinstance(item, _Posted)]

    def maintain(self) -> None:
        if time.monotonic() - self._refused_at > REFUSAL_SECONDS:
            self.problem = None
        # Rows that a crash leaves here are in the ledger, and settle when they are next taken.
        if rows := list(self._settled.copy()):
            with self._database.writing() as connection:
                spool.remove(connection, rows)
            for _ in rows:
                self._settled.popleft()

    def close(self) -> None:
        # The source that follows a reload counts the spool, so a post under way must end first.
        with self._accepting:
            self.maintain()

    def _refuse(self, reason: str) -> None:
        self._refused_at = time.monotonic()
        self.report(f"refusing posted images: {reason}")

    def _recount(self) -> None:
        with self._accepting, self._database.reading() as connection:
            self._waiting, self._bytes = spool.totals(connection, self._stream, self._last_row)
            self._miscounted = False

    def _count(self, images: int, size: int) -> None:
        with self._counting:
            self._waiting += images
            self._bytes += size


def _identity(image: Spooled) -> str:
    """Joins the id and a content hash, so that an id reused for another picture counts again."""
    return f"{image.key}\0{fingerprint(image.data)}"


class Kind(SourceKind[HttpSettings]):
    """Opens the spool of a stream that takes posted images."""

    takes_requests = True

    def probe(self) -> str:
        return "HTTP"

    def open(self, context: StreamContext) -> Source:
        return HttpSource(context.database, context.stream, self.options.spool)
