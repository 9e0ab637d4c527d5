"""A watched folder. Events and scans only give hints; the ledger decides what is new."""

import heapq
import logging
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from monitor.sources.base import Source
from monitor.sources.files import (
    FileItem,
    file_item,
    is_ignored,
    is_image_name,
    top_folder,
    walk_files,
)
from monitor.sources.item import Item

log = logging.getLogger(__name__)

QUIET_SECONDS = 0.3
"""A file is read once no event has named it for this long."""
MAX_WAIT_SECONDS = 2
"""...or this long after the first, for one that is rewritten without pause."""
SCAN_CHUNK = 2000
MAX_QUEUED = 200_000
"""Of a longer backlog, the rest is only counted, and is found again by a later scan."""
SCAN_REST = 50
"""A scan rests this many times as long as it worked, so that a huge folder costs 2% of a core."""

# Opening and reading raise events too, ours among them; these are the only ones asked for.
WRITES: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileModifiedEvent, events.FileClosedEvent),
    *(events.FileMovedEvent, events.DirCreatedEvent, events.DirMovedEvent, events.DirDeletedEvent),
]


def observe(root: str, handler: events.FileSystemEventHandler) -> BaseObserver | None:
    observer = Observer()
    try:
        observer.schedule(handler, root, recursive=True, event_filter=WRITES)
        observer.start()
    except OSError as error:
        log.warning("No file events for %s (%s); scans will find new files", root, error)
        return None
    return observer


class DirectorySource(Source, events.FileSystemEventHandler):
    def __init__(
        self,
        root: Path,
        scan_every: float,
        unknown: Callable[[Sequence[Item]], Sequence[Item]],
        *,
        own_events: bool = True,
        recursive: bool = True,
    ) -> None:
        """`unknown` keeps the items that the stream may not have consumed.

        Without `own_events`, someone who watches a folder above calls `on_any_event`.
        """
        self._own_events, self._recursive = own_events, recursive
        self._root = os.path.abspath(root)
        self._real_root = self._root
        """What events are asked for: they do not pass through a link."""
        self._scan_every = scan_every
        self._unknown = unknown
        self._lock = threading.Lock()
        self._ready: OrderedDict[str, None] = OrderedDict()
        self._changing: dict[str, tuple[float, float]] = {}
        self._new_folders: set[str] = set()
        self._observer: BaseObserver | None = None
        self._watched: tuple[int, int] | None = None
        self._scan_at = 0.0
        self._unqueued = 0
        self.problem = "the first scan is still running"

    def __str__(self) -> str:
        return f"watching {self._root}"

    @property
    def backlog(self) -> int:
        return len(self._ready) + len(self._changing) + self._unqueued

    def has_ready(self, folder: str = "") -> bool:
        if self._watched is None:
            return False
        with self._lock:
            queued = any(not folder or top_folder(key) == folder for key in self._ready)
            return queued or self._unqueued > 0

    def take(self, most: int) -> list[Item]:
        if self._watched is None:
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
            stat = os.stat(self._root)
        except OSError as error:
            self._watched = None
            self.report(f"cannot watch {self._root}: {error.strerror}")
            return
        outage = self._watched != (stat.st_dev, stat.st_ino)
        if outage:
            self._watch()
        with self._lock:
            new_folders, self._new_folders = self._new_folders, set()
        drained = self._unqueued and len(self._ready) <= MAX_QUEUED // 2
        if outage or drained or time.monotonic() >= self._scan_at:
            self._scan_all()
        else:
            self._scan(new_folders)
        if outage:
            self.recovered = True
            self._watched = (stat.st_dev, stat.st_ino)

    def close(self) -> None:
        if observer := self._observer:
            self._observer = None
            observer.stop()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        source, destination = os.fsdecode(event.src_path), os.fsdecode(event.dest_path)
        if isinstance(event, events.DirDeletedEvent):
            if source == self._real_root:
                # The folder that replaces it may get the same inode number.
                self._watched = None
            return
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

    def _key(self, path: str) -> str | None:
        key = path.removeprefix(self._real_root.rstrip("/") + "/")
        outside = key == path or ("/" in key and not self._recursive)
        return None if outside or any(map(is_ignored, key.split("/"))) else key

    def _item(self, key: str) -> FileItem:
        return file_item(f"{self._root}/{key}", key, top_folder(key))

    def _watch(self) -> None:
        self.close()
        self._real_root = os.path.realpath(self._root)
        if self._own_events:
            self._observer = observe(self._real_root, self)

    def _scan_all(self) -> None:
        started = time.thread_time()
        self._scan_at = time.monotonic() + self._scan_every
        errors = self._scan([""], recount=True)
        self._scan_at += max(0, SCAN_REST * (time.thread_time() - started) - self._scan_every)
        self.report(f"cannot list {errors[0].filename}: {errors[0].strerror}" if errors else None)

    def _scan(self, folders: Iterable[str], *, recount: bool = False) -> list[OSError]:
        """Queue the unknown files under these folders, oldest first."""
        errors: list[OSError] = []
        keys = (
            os.path.join(folder, name)
            for folder in folders
            for name in walk_files(
                f"{self._root}/{folder}", is_image_name, errors.append, recursive=self._recursive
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
