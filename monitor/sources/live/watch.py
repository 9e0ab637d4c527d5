"""A watched folder. Events and scans only give hints; the ledger decides what is new."""

import heapq
import logging
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from monitor.common.errors import MonitorError
from monitor.sources.files import (
    FileItem,
    file_item,
    is_ignored,
    is_image_name,
    probe_files,
    top_folder,
    walk_files,
)
from monitor.sources.item import Item
from monitor.sources.live.base import Source, SourceKind, StreamContext
from monitor.sources.live.gone_files import GoneFiles, Present
from monitor.sources.live.pacing import SCANS
from monitor.sources.live.watched_root import Root

log = logging.getLogger(__name__)

QUIET_SECONDS = 0.3
"""A file is read once no event has named it for this long."""
MAX_WAIT_SECONDS = 2
"""A file that is rewritten without pause is read this long after its first event."""
SCAN_CHUNK = 2000
MAX_QUEUED = 200_000
"""Files beyond this many are only counted, and a later scan finds them again."""
SLOW_SCAN_NOTICE_SECONDS = 10


class DirectorySource(Source):
    """A source that finds new image files under a folder, by file events and by scans."""

    has_own_thread = False

    def __init__(
        self,
        root: Path,
        scan_every: float,
        context: StreamContext,
        *,
        recursive: bool = True,
        optional: bool = False,
    ) -> None:
        """An `optional` folder counts as empty while it is absent and its parent is there."""
        self._root = Root(root, self)
        self._recursive, self._optional = recursive, optional
        self._scan_every = scan_every
        self._unknown = context.unknown
        self._gone = GoneFiles(context.database, context.stream)
        self._lock = threading.Lock()
        self._ready: OrderedDict[str, None] = OrderedDict()
        self._changing: dict[str, tuple[float, float]] = {}
        self._new_folders: set[str] = set()
        self._scanned = False
        """Whether the folder has been scanned since it appeared or was replaced."""
        self._scan_at = 0.0
        self._unqueued = 0
        self.problem = "the first scan is still running"
        SCANS.join(self)

    def __str__(self) -> str:
        return f"watching {self._root.path}"

    @property
    def backlog(self) -> int:
        return len(self._ready) + len(self._changing) + self._unqueued

    @property
    def _readable(self) -> bool:
        return self._scanned and not self._root.in_doubt

    @property
    def _drained(self) -> bool:
        return self._unqueued > 0 and len(self._ready) <= MAX_QUEUED // 2

    def has_ready(self, folder: str = "") -> bool:
        if not self._readable:
            return False
        with self._lock:
            queued = any(not folder or top_folder(key) == folder for key in self._ready)
            return queued or self._unqueued > 0

    def take(self, most: int) -> list[Item]:
        if not self._readable:
            return []
        now = time.monotonic()
        with self._lock:
            for key, (first, last) in list(self._changing.items()):
                if now - last >= QUIET_SECONDS or now - first >= MAX_WAIT_SECONDS:
                    del self._changing[key]
                    self._ready[key] = None
            keys = [self._ready.popitem(last=False)[0] for _ in range(min(most, len(self._ready)))]
            if self._drained:
                self.maintain_at = 0
        return [self._item(key) for key in keys]

    def would_offer_again(self, item: Item) -> bool:
        return self._item(item.key).stamp == item.stamp

    def maintain(self) -> None:
        """Follows the root, and scans when one is due."""
        now = self.alive_at = time.monotonic()
        # Set before the work and only lowered after it, so that no event's call is overwritten.
        self.maintain_at = now + SCANS.look_period
        try:
            self._scanned &= not self._root.follow()
        except OSError as error:
            if not self._counts_as_empty(error):
                self._scanned = False
                self.report(self._root.complaint(error))
                return
        if not self._scanned or self._drained or now >= self._scan_at:
            self._scan_all()
        elif self._new_folders:
            self._scan_new_folders()
        with self._lock:
            self.maintain_at = min(self.maintain_at, self._scan_at)

    def close(self) -> None:
        self.interrupt()
        self._root.close()
        SCANS.leave(self)

    def on_written(self, key: str, *, new: bool) -> None:
        if any(map(is_ignored, key.split("/"))) or ("/" in key and not self._recursive):
            return
        with self._lock:
            if key.endswith("/"):
                self._new_folders.add(key)
                self.maintain_at = 0
            elif is_image_name(key) and key not in self._ready:
                if key in self._changing or self.backlog < MAX_QUEUED:
                    now = time.monotonic()
                    self._changing[key] = (self._changing.get(key, (now, now))[0], now)
                elif new:
                    self._unqueued += 1

    def on_renamed(self, key: str) -> None:
        is_file = os.path.basename(key)
        with self._lock:
            for queue in (self._changing, self._ready):
                for name in [key] if is_file else [each for each in queue if each.startswith(key)]:
                    queue.pop(name, None)

    def on_lost_track(self) -> None:
        with self._lock:
            self._root.in_doubt, self.maintain_at = True, 0

    def _counts_as_empty(self, error: OSError) -> bool:
        # A link that leads nowhere is a fault: its mount may be away.
        path = self._root.path
        absent = isinstance(error, FileNotFoundError) and not os.path.islink(path)
        return self._optional and absent and os.path.isdir(os.path.dirname(path))

    def _go_on(self) -> bool:
        """Notes that the work has got further. Returns whether it is still wanted."""
        self.alive_at = time.monotonic()
        return not self.stopping

    def _item(self, key: str) -> FileItem:
        return file_item(f"{self._root.path}/{key}", key, top_folder(key))

    def _scan_all(self) -> None:
        started, cpu_before = time.monotonic(), time.thread_time()
        self._scan_at = started + self._scan_every
        with self._lock:
            self._new_folders.clear()
        present = Present() if self._gone.due else None
        with self._root.watching_anew():
            errors = self._scan([""], present, recount=True)
        cost = time.thread_time() - cpu_before
        period = SCANS.period(self, cost, self._scan_every)
        self._scan_at = started + period
        if not self._scanned and period >= self._scan_every + SLOW_SCAN_NOTICE_SECONDS:
            message = "Scanning %s took %.2g s of a core, so the next scan is in %.0f s"
            log.info(message, self._root.path, cost, period)
        # A folder that was removed during the scan is no fault.
        faults = [error for error in errors if not isinstance(error, FileNotFoundError)]
        self.report(f"cannot list {faults[0].filename}: {faults[0].strerror}" if faults else None)
        if not self._scanned:
            self.recovered = self._scanned = True
        if present and not errors and not self.stopping:
            self._gone.call_the_roll(present, self._go_on)

    def _scan_new_folders(self) -> None:
        with self._lock:
            folders, self._new_folders = self._new_folders, set()
        try:
            # A folder's scan covers those inside it.
            self._scan(each for each in folders if folders.isdisjoint(_parents(each)))
        except Exception:
            # They have no events until they are scanned.
            with self._lock:
                self._new_folders |= folders
            raise

    def _scan(
        self, folders: Iterable[str], present: Present | None = None, *, recount: bool = False
    ) -> list[OSError]:
        """Watches these folders, and queues the unknown files under them, oldest first."""
        errors: list[OSError] = []
        keys = (
            folder + name
            for folder in folders
            for name in walk_files(
                f"{self._root.path}/{folder}",
                self._is_wanted,
                errors.append,
                recursive=self._recursive,
                on_folder=self._enter,
            )
        )
        found = 0

        def unknown() -> Iterator[tuple[float, str]]:
            nonlocal found
            while self._go_on() and (chunk := list(islice(keys, SCAN_CHUNK))):
                if present:
                    present.add(chunk)
                unqueued = (key for key in chunk if key not in self._ready)
                for item in self._unknown([self._item(key) for key in unqueued if self._go_on()]):
                    found += 1
                    yield item.made_at, item.key

        oldest = heapq.nsmallest(max(MAX_QUEUED - len(self._ready), 1), unknown())
        with self._lock:
            self._ready |= dict.fromkeys(key for _, key in oldest if key not in self._changing)
            self._unqueued = found - len(oldest) + (0 if recount else self._unqueued)
        return errors

    def _enter(self, folder: str) -> None:
        self.alive_at = time.monotonic()
        self._root.watch(folder)

    def _is_wanted(self, name: str) -> bool:
        self.alive_at = time.monotonic()
        return is_image_name(name)


def _parents(folder: str) -> Iterator[str]:
    return (folder[: at + 1] for at, letter in enumerate(folder[:-1]) if letter == "/")


class Kind(SourceKind[Path]):
    """Probes and opens a watched folder."""

    @property
    def folder(self) -> Path:
        return self.options

    def obstacle(self) -> str | None:
        """Says why the stream cannot start now. It starts by itself once that is mended."""
        return None if os.path.isdir(self.folder) else f"no such folder to watch: {self.folder}"

    def probe(self) -> str:
        if obstacle := self.obstacle():
            raise MonitorError(obstacle)
        return probe_files(self.folder, is_image_name)

    def open(self, context: StreamContext) -> Source:
        return DirectorySource(self.folder, self.stream.scan_every, context)
