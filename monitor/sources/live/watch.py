"""A watched folder. Events and scans only give hints; the ledger decides what is new."""

import heapq
import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from watchdog import events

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
from monitor.sources.live.base import KeepUnknown, Source, SourceKind, StreamContext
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


class DirectorySource(Source, events.FileSystemEventHandler):
    """A source that finds new image files under a folder, by file events and by scans."""

    def __init__(
        self,
        root: Path,
        scan_every: float,
        unknown: KeepUnknown,
        *,
        own_events: bool = True,
        recursive: bool = True,
    ) -> None:
        """Without `own_events`, the watcher of a folder above must call `on_any_event`."""
        self._root = Root(root, self if own_events else None)
        self._recursive = recursive
        self._scan_every = scan_every
        self._unknown = unknown
        self._lock = threading.Lock()
        self._ready: OrderedDict[str, None] = OrderedDict()
        self._changing: dict[str, tuple[float, float]] = {}
        self._new_folders: set[str] = set()
        self._scanned = False
        """Whether the folder has been scanned since it appeared or was replaced."""
        self._scan_at = 0.0
        self._unqueued = 0
        self.problem = "the first scan is still running"

    def __str__(self) -> str:
        return f"watching {self._root.path}"

    @property
    def backlog(self) -> int:
        return len(self._ready) + len(self._changing) + self._unqueued

    @property
    def _readable(self) -> bool:
        return self._scanned and self._root.present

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
        return [self._item(key) for key in keys]

    def would_offer_again(self, item: Item) -> bool:
        return self._item(item.key).stamp == item.stamp

    def maintain(self) -> None:
        """Follows the root, and scans when one is due."""
        try:
            self._scanned &= not self._root.follow()
        except OSError as error:
            self._scanned = False
            self.report(self._root.complaint(error))
            return
        with self._lock:
            new_folders, self._new_folders = self._new_folders, set()
        drained = self._unqueued and len(self._ready) <= MAX_QUEUED // 2
        if not self._scanned or drained or time.monotonic() >= self._scan_at:
            self._scan_all()
        elif new_folders:
            self._scan(new_folders)
        if not self._scanned:
            self.recovered = self._scanned = True

    def close(self) -> None:
        self._root.close()
        SCANS.leave(self)

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.DirDeletedEvent):
            self._root.notice_removal(event)
            return
        source, destination = event.src_path, event.dest_path
        with self._lock:
            if destination and (old := self._key(source)):
                self._changing.pop(old, None)
                self._ready.pop(old, None)
            # The events made up for a moved folder's files are in no order; it is scanned.
            if event.is_synthetic or not (key := self._key(destination or source)):
                return
            if event.is_directory:
                self._new_folders |= {key} if self._recursive else set()
            elif is_image_name(key) and key not in self._ready:
                if key in self._changing or self.backlog < MAX_QUEUED:
                    now = time.monotonic()
                    self._changing[key] = (self._changing.get(key, (now, now))[0], now)
                elif destination or isinstance(event, events.FileCreatedEvent):
                    self._unqueued += 1

    def _key(self, path: str | bytes) -> str | None:
        key = self._root.relative(path)
        outside = key.startswith("/") or ("/" in key and not self._recursive)
        return None if outside or any(map(is_ignored, key.split("/"))) else key

    def _item(self, key: str) -> FileItem:
        return file_item(f"{self._root.path}/{key}", key, top_folder(key))

    def _scan_all(self) -> None:
        started, cpu_before = time.monotonic(), time.thread_time()
        self._scan_at = started + self._scan_every
        errors = self._scan([""], recount=True)
        cost = time.thread_time() - cpu_before
        period = SCANS.period(self, cost, self._scan_every)
        self._scan_at = started + period
        if not self._scanned and period >= self._scan_every + SLOW_SCAN_NOTICE_SECONDS:
            message = "Scanning %s took %.2f s of a core, so the next scan is in %.0f s"
            log.info(message, self._root.path, cost, period)
        self.report(f"cannot list {errors[0].filename}: {errors[0].strerror}" if errors else None)

    def _scan(self, folders: Iterable[str], *, recount: bool = False) -> list[OSError]:
        """Queue the unknown files under these folders, oldest first."""
        errors: list[OSError] = []
        keys = (
            prefix + name
            for prefix in (f"{folder}/" if folder else "" for folder in folders)
            for name in walk_files(
                f"{self._root.path}/{prefix}",
                is_image_name,
                errors.append,
                recursive=self._recursive,
            )
        )
        found = 0

        def unknown() -> Iterator[tuple[float, str]]:
            nonlocal found
            while not self.stopping and (chunk := list(islice(keys, SCAN_CHUNK))):
                items = [self._item(key) for key in chunk if key not in self._ready]
                for item in self._unknown(items):
                    found += 1
                    yield item.made_at, item.key

        oldest = heapq.nsmallest(max(MAX_QUEUED - len(self._ready), 1), unknown())
        with self._lock:
            self._ready |= dict.fromkeys(key for _, key in oldest if key not in self._changing)
            self._unqueued = found - len(oldest) + (0 if recount else self._unqueued)
        # A subfolder that was removed during the scan is no fault.
        return [error for error in errors if not isinstance(error, FileNotFoundError)]


class Kind(SourceKind[Path]):
    """Checks, probes and opens a watched folder."""

    @property
    def folder(self) -> Path:
        return self.options

    def check(self) -> None:
        if not self.folder.is_dir():
            raise MonitorError(f"no such folder to watch: {self.folder}")

    def probe(self) -> str:
        return probe_files(self.folder, is_image_name)

    def open(self, context: StreamContext) -> Source:
        return DirectorySource(self.folder, self.stream.scan_every, context.unknown)
