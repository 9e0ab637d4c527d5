"""File events of one tree of folders: who hears them, and how they are watched on any system."""

import os
from collections.abc import Collection
from typing import Protocol

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

# Opening and reading raise events too, ours among them; these are the only ones asked for.
WRITES: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileModifiedEvent, events.FileClosedEvent),
    *(events.FileMovedEvent, events.DirCreatedEvent, events.DirMovedEvent, events.DirDeletedEvent),
]


class Listener(Protocol):
    """Hears a tree's events. It must not touch the disk: other trees may share the thread.

    A key is a path within the tree. A folder's ends with "/", and the top's is "".
    """

    def on_written(self, key: str, *, new: bool) -> None:
        """A file was written to. It is `new` if it was made or moved in, as a folder always is."""

    def on_renamed(self, key: str) -> None:
        """This file or folder now has another name that is watched."""

    def on_lost_track(self) -> None:
        """The top was removed or moved, or events were dropped."""


class TreeWatch(events.FileSystemEventHandler):
    """Watches a tree with an observer of its own. Linux has a cheaper subclass."""

    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self._top = ""
        self._observer: BaseObserver | None = None

    def add(self, folder: str, path: str) -> None:
        """Watches the folder with this key. Call it before listing that. Raises `OSError`."""
        if not folder and not self._observer:
            self._top, observer = path, Observer()
            observer.schedule(self, path, recursive=True, event_filter=WRITES)
            observer.start()
            self._observer = observer

    def keep_only(self, folders: Collection[str]) -> None:
        observer = self._observer
        if observer and "" not in folders:
            self._observer = None
            observer.stop()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        if event.is_synthetic:
            return
        key = self._key(event.src_path, event)
        if isinstance(event, events.DirDeletedEvent):
            if not key:
                self.keep_only(())
                self.listener.on_lost_track()
        elif event.dest_path:
            self.listener.on_renamed(key)
            self.listener.on_written(self._key(event.dest_path, event), new=True)
        else:
            self.listener.on_written(key, new=event.event_type == events.EVENT_TYPE_CREATED)

    def _key(self, path: str | bytes, event: events.FileSystemEvent) -> str:
        name = os.fsdecode(path) + "/" * event.is_directory
        return name.removeprefix(os.path.join(self._top, ""))
