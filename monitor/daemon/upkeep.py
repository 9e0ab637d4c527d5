"""Runs the sources' `maintain` in the background, on as few threads as keep them all going."""

import logging
import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

from monitor.common.background import in_background
from monitor.daemon.jobs import HUNG_SECONDS, RETRY_SECONDS
from monitor.sources.live.base import Source
from monitor.sources.live.subfolders import Subfolders
from storage.database import StorageError

log = logging.getLogger(__name__)

Maintained = Source | Subfolders


@dataclass
class _Entry:
    source: Maintained
    running: threading.Lock = field(default_factory=threading.Lock)
    started_at: float = 0
    queued: bool = False
    retry_at: float = 0
    failure: str | None = None

    @property
    def has_hung(self) -> bool:
        if not self.running.locked() or self.source.has_own_thread:
            return False
        return time.monotonic() - max(self.started_at, self.source.alive_at) > HUNG_SECONDS


class Upkeep:
    """Maintains each source when it is due, and never in two threads at once.

    Most sources share one thread. While that is busy or hung, each tick starts one more.
    """

    def __init__(self) -> None:
        self._entries: dict[Maintained, _Entry] = {}
        self._queue: deque[_Entry] = deque()

    def add(self, source: Maintained) -> None:
        self._entries = self._entries | {source: _Entry(source)}
        self._dispatch([self._entries[source]])

    def remove(self, source: Maintained) -> Future[None]:
        """Interrupts the source. The future is done once it is closed, which may be never."""
        entry = self._entries[source]
        self._entries = {key: each for key, each in self._entries.items() if each is not entry}
        source.interrupt()
        return in_background(_close, entry)

    def tick(self) -> None:
        self._dispatch(list(self._entries.values()))

    @property
    def problems(self) -> list[str]:
        entries = self._entries.values()
        hung = (f"{x.source} has hung for over {HUNG_SECONDS:g} s" for x in entries if x.has_hung)
        return [*(each.failure for each in entries if each.failure), *hung]

    def _dispatch(self, entries: list[_Entry]) -> None:
        now = time.monotonic()
        for entry in entries:
            if entry.source.maintain_at <= now and not entry.queued and entry.retry_at <= now:
                entry.queued = True
                if entry.source.has_own_thread:
                    in_background(_maintain, entry)
                else:
                    self._queue.append(entry)
        if self._queue:
            in_background(self._work)

    def _work(self) -> None:
        with suppress(IndexError):
            while True:
                _maintain(self._queue.popleft())


def _maintain(entry: _Entry) -> None:
    source, entry.started_at = entry.source, time.monotonic()
    if not entry.running.acquire(blocking=False):
        return
    try:
        source.maintain()
        entry.failure = None
    except StorageError as error:
        if entry.failure != str(error):
            log.error("%s", error)
        entry.failure, entry.retry_at = str(error), time.monotonic() + RETRY_SECONDS
    except Exception as error:  # Whatever it is, the source must not look healthy.
        if source.problem != (problem := f"{source} failed: {type(error).__name__}"):
            log.exception("%s", problem)
        source.problem = problem
    finally:
        entry.running.release()
        entry.queued = False


def _close(entry: _Entry) -> None:
    # Never released, so that a run that is still queued does nothing.
    entry.running.acquire()
    try:
        entry.source.close()
    except StorageError as error:
        log.error("%s", error)
