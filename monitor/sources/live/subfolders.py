"""A folder whose subfolders are streams."""

import os
import threading
import time
from collections.abc import Collection
from pathlib import Path

from monitor.sources.files import (
    is_ignored,
    is_image_name,
    is_subfolder,
    top_folder,
    walk_files,
)
from monitor.sources.live.base import StreamContext
from monitor.sources.live.pacing import SCANS
from monitor.sources.live.watch import DirectorySource
from monitor.sources.live.watched_root import Root

LOOSE = ""
"""Stands for the files that lie in the folder itself."""


class Subfolders:
    """Finds a folder's subfolders, makes a source for each, and maintains those sources.

    It is itself maintained like a `Source` that has no thread of its own.
    """

    has_own_thread = False

    def __init__(self, root: Path, scan_every: float, known: Collection[str]) -> None:
        """A subfolder counts once it holds an image, or if it is `known` from an earlier run."""
        self._root = Root(root, self)
        self.root = self._root.path
        self._scan_every, self._known = scan_every, known
        self._sources: dict[str, DirectorySource] = {}
        """Replaced and never changed, since other threads read it."""
        self._look_at = self._list_at = self._alive_at = 0.0
        self._changed = threading.Event()
        """Whether the folder must be listed again at once."""
        self._busy_with: DirectorySource | None = None
        self.found: frozenset[str] = frozenset()
        self.problem: str | None = "the first scan is still running"
        SCANS.join(self)

    def __str__(self) -> str:
        return f"watching the subfolders of {self.root}"

    @property
    def maintain_at(self) -> float:
        own = 0 if self._changed.is_set() else self._look_at
        return min([own, *[source.maintain_at for source in self._sources.values()]])

    @property
    def alive_at(self) -> float:
        source = self._busy_with
        return max(self._alive_at, source.alive_at if source else 0)

    def source_for(self, folder: str, context: StreamContext) -> DirectorySource:
        inside = folder != LOOSE
        path = Path(self.root, folder)
        source = DirectorySource(path, self._scan_every, context, recursive=inside, optional=inside)
        self._sources = self._sources | {folder: source}
        return source

    def drop(self, folder: str) -> None:
        """Closes one subfolder's source and forgets it."""
        if source := self._sources.get(folder):
            self._sources = {name: each for name, each in self._sources.items() if name != folder}
            source.close()
            self._changed.set()

    def maintain(self) -> None:
        now = self._alive_at = time.monotonic()
        if self._changed.is_set() or now >= self._look_at:
            self._look(now)
        for source in self._sources.values():
            if source.maintain_at <= now and not source.stopping:
                self._alive_at, self._busy_with = time.monotonic(), source
                source.maintain()
        self._alive_at, self._busy_with = time.monotonic(), None

    def interrupt(self) -> None:
        for source in self._sources.values():
            source.interrupt()

    def close(self) -> None:
        self._root.close()
        SCANS.leave(self)
        for source in self._sources.values():
            source.close()

    def on_written(self, key: str, *, new: bool) -> None:
        folder = top_folder(key)
        if source := self._sources.get(folder):
            if key == f"{folder}/":
                source.on_lost_track()
        elif folder not in self.found and (key.endswith("/") or is_image_name(key)):
            self._changed.set()

    def on_renamed(self, key: str) -> None:
        folder = top_folder(key)
        if key == f"{folder}/" and (source := self._sources.get(folder)):
            source.on_renamed("")

    def on_lost_track(self) -> None:
        self._root.in_doubt = True
        self._changed.set()

    def _look(self, now: float) -> None:
        """Follows the root, and lists it when that is due."""
        self._look_at = now + SCANS.look_period
        if self._changed.is_set():
            self._changed.clear()
            self._list_at = 0
        try:
            if self._root.follow() or now >= self._list_at:
                cpu_before = time.thread_time()
                self.found = self._list()
                cost = time.thread_time() - cpu_before
                self._list_at = now + SCANS.period(self, cost, self._scan_every)
            self.problem, self._look_at = None, min(self._look_at, self._list_at)
        except OSError as error:
            self.problem, self._list_at = self._root.complaint(error), 0

    def _list(self) -> frozenset[str]:
        """Also watches the top, and the subfolders that wait for their first image."""
        with self._root.watching_anew():
            self._root.watch(self._root.real_path)
            with os.scandir(self.root) as listing:
                folders = [
                    entry.name
                    for entry in listing
                    if not is_ignored(entry.name) and is_subfolder(entry, self._root.real_path)
                ]
            return frozenset(filter(self._counts, [*folders, LOOSE]))

    def _counts(self, folder: str) -> bool:
        if folder in self._sources or folder in self._known:
            return True
        # One that cannot be listed counts too, so that its stream reports why.
        errors: list[OSError] = []
        path, inside = os.path.join(self.root, folder), folder != LOOSE
        images = walk_files(
            path, self._is_wanted, errors.append, recursive=inside, on_folder=self._enter
        )
        return any(images) or any(isinstance(each, PermissionError) for each in errors)

    def _enter(self, folder: str) -> None:
        self._alive_at = time.monotonic()
        self._root.watch(folder)

    def _is_wanted(self, name: str) -> bool:
        self._alive_at = time.monotonic()
        return is_image_name(name)
