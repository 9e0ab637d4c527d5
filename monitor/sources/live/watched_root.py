"""The folder at a path, which may be removed, replaced or linked elsewhere, and its events."""

import logging
import os
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

log = logging.getLogger(__name__)

# Opening and reading raise events too, ours among them; these are the only ones asked for.
WRITES: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileModifiedEvent, events.FileClosedEvent),
    *(events.FileMovedEvent, events.DirCreatedEvent, events.DirMovedEvent, events.DirDeletedEvent),
]


class Root:
    """The top of a watched folder. It notices when the folder is replaced, and watches anew."""

    def __init__(self, path: Path, handler: events.FileSystemEventHandler | None) -> None:
        """With no `handler`, no file events are watched."""
        self.path = os.path.abspath(path)
        self.real_path = self.path
        """The path with links resolved. Events are watched there, as they do not follow links."""
        self._handler = handler
        self._observer: BaseObserver | None = None
        self._inode: tuple[int, int] | None = None

    @property
    def present(self) -> bool:
        return self._inode is not None

    def follow(self) -> bool:
        """Returns whether this is another folder than at the last call. Raises `OSError`."""
        try:
            stat = os.stat(self.path)
        except OSError:
            self._inode = None
            raise
        if self._inode == (stat.st_dev, stat.st_ino):
            return False
        self.close()
        self.real_path = os.path.realpath(self.path)
        self._observer = _observe(self.real_path, self._handler) if self._handler else None
        self._inode = (stat.st_dev, stat.st_ino)
        return True

    def notice_removal(self, event: events.FileSystemEvent) -> None:
        """Forgets a deleted folder at once, since its replacement may get the same inode number."""
        if isinstance(event, events.DirDeletedEvent) and event.src_path == self.real_path:
            self._inode = None

    def relative(self, path: str | bytes) -> str:
        """Returns the path within the folder. A path outside it is returned unchanged."""
        return os.fsdecode(path).removeprefix(self.real_path.rstrip("/") + "/")

    def complaint(self, error: OSError) -> str:
        return f"cannot watch {self.path}: {error.strerror}"

    def close(self) -> None:
        if observer := self._observer:
            self._observer = None
            observer.stop()


def _observe(root: str, handler: events.FileSystemEventHandler) -> BaseObserver | None:
    observer = Observer()
    try:
        observer.schedule(handler, root, recursive=True, event_filter=WRITES)
        observer.start()
    except OSError as error:
        log.warning("No file events for %s (%s); scans will find new files", root, error)
        return None
    return observer
