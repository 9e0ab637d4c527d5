"""File events on Linux, where all trees share one inotify instance and its two threads.

watchdog's observer takes a thread for each tree, and lists folders while it holds locks that all
trees need, so one dead mount would stop them all. This uses the reader that lies below it, and
leaves the listing to the scans, which add a watch for each folder that they enter.
"""

import ctypes
import logging
import os
import threading
from collections.abc import Collection
from typing import ClassVar

from watchdog.observers import inotify_c
from watchdog.observers.inotify_c import InotifyConstants as Flags
from watchdog.observers.inotify_c import InotifyEvent, InotifyFD, WatchDescriptor

from monitor.sources.live.file_events import Listener, TreeWatch

log = logging.getLogger(__name__)

ARRIVED = Flags.IN_CREATE | Flags.IN_MOVED_TO
WRITTEN = Flags.IN_MODIFY | Flags.IN_ATTRIB | Flags.IN_CLOSE_WRITE
WATCHED = ARRIVED | WRITTEN | Flags.IN_MOVED_FROM | Flags.IN_MOVE_SELF | Flags.IN_ONLYDIR
RENAMES_IN_FLIGHT = 64
"""A rename is two events, and only those of other cores can come between them."""


class InotifyTreeWatch(TreeWatch):
    """Watches a tree, folder by folder, through the shared instance."""

    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self.folders: dict[str, WatchDescriptor] = {}

    def add(self, folder: str, path: str) -> None:
        _Reader.shared().watch(self, folder, path)

    def keep_only(self, folders: Collection[str]) -> None:
        for folder in list(self.folders):
            if folder not in folders:
                _Reader.shared().unwatch(self, folder)


_Place = tuple[InotifyTreeWatch, str]
"""A tree, and a key within it."""


class _Reader(InotifyFD):
    """Hands each event to every tree that holds its folder."""

    _shared: ClassVar["_Reader | None"] = None
    _table_lock: ClassVar = threading.RLock()
    """Never held while a path is looked up."""

    def __init__(self) -> None:
        super().__init__()
        self._places: dict[WatchDescriptor, set[_Place]] = {}
        self._renamed: dict[int, list[_Place]] = {}
        """The old names of the latest renames, by the cookie that pairs their two events."""

    @classmethod
    def shared(cls) -> "_Reader":
        with cls._table_lock:
            if not cls._shared:
                reader = cls()
                reader.start()
                cls._shared = reader
            return cls._shared

    def watch(self, tree: InotifyTreeWatch, folder: str, path: str) -> None:
        # The folder may move, or another tree may give its watch back, before the table is
        # written. So the kernel is asked until it confirms what the table says.
        while True:
            number = inotify_c.inotify_add_watch(self._inotify_fd, os.fsencode(path), WATCHED)
            if number == -1:
                code = ctypes.get_errno()
                self.unwatch(tree, folder)
                raise OSError(code, os.strerror(code))
            with self._table_lock:
                if tree.folders.get(folder) == number:
                    return
                self.unwatch(tree, folder)
                tree.folders[folder] = number
                self._places.setdefault(number, set()).add((tree, folder))

    def unwatch(self, tree: InotifyTreeWatch, folder: str) -> None:
        with self._table_lock:
            if (number := tree.folders.pop(folder, None)) is not None:
                self._places[number].remove((tree, folder))
                if not self._places[number]:
                    del self._places[number]
                    inotify_c.inotify_rm_watch(self._inotify_fd, number)

    def handle_event(self, event: InotifyEvent) -> None:
        try:
            with self._table_lock:
                self._route(event)
        except Exception:  # watchdog would close the instance, which every tree needs.
            log.exception("A file event was dropped")

    def _route(self, event: InotifyEvent) -> None:
        if event.is_queue_overflow:
            for tree in {tree for places in self._places.values() for tree, _ in places}:
                tree.listener.on_lost_track()
            return
        places = list(self._places.get(event.wd, ()))
        if event.name:
            name = os.fsdecode(event.name) + "/" * event.is_directory
            self._route_named(event, [(tree, folder + name) for tree, folder in places])
        # The kernel says "ignored" once a folder is removed or unmounted.
        elif event.is_ignored or event.is_move_self:
            for tree, folder in places:
                if not folder:
                    tree.keep_only(())
                    tree.listener.on_lost_track()
                elif event.is_ignored:
                    self.unwatch(tree, folder)

    def _route_named(self, event: InotifyEvent, places: list[_Place]) -> None:
        if event.is_moved_from:
            self._renamed[event.cookie] = places
            if len(self._renamed) > RENAMES_IN_FLIGHT:
                del self._renamed[next(iter(self._renamed))]
            for tree, key in places:
                if key in tree.folders:
                    tree.keep_only({each for each in tree.folders if not each.startswith(key)})
            return
        for tree, key in self._renamed.pop(event.cookie, ()):
            tree.listener.on_renamed(key)
        if (new := bool(event.mask & ARRIVED)) or not event.is_directory:
            for tree, key in places:
                tree.listener.on_written(key, new=new)
