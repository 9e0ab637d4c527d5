"""A folder whose subfolders are streams. They share one watch, since the kernel allows few."""

import os
import time
from collections.abc import Collection
from pathlib import Path

from watchdog import events

from monitor.sources.files import (
    is_ignored,
    is_image_name,
    is_subfolder,
    top_folder,
    walk_files,
)
from monitor.sources.live.base import KeepUnknown
from monitor.sources.live.watch import DirectorySource
from monitor.sources.live.watched_root import Root

LOOSE = ""
"""Stands for the files that lie in the folder itself."""


class Subfolders(events.FileSystemEventHandler):
    """Finds a folder's subfolders, makes a source for each, and passes events on to them."""

    def __init__(self, root: Path, scan_every: float, known: Collection[str]) -> None:
        """A subfolder counts once it holds an image, or if it is `known` from an earlier run."""
        self._root = Root(root, self)
        self.root = self._root.path
        self._scan_every, self._known = scan_every, known
        self._sources: dict[str, DirectorySource] = {}
        self._list_at = 0.0
        self.found: frozenset[str] = frozenset()
        self.problem: str | None = "the first scan is still running"

    def __str__(self) -> str:
        return f"watching the subfolders of {self.root}"

    def source_for(self, folder: str, unknown: KeepUnknown) -> DirectorySource:
        source = DirectorySource(
            Path(self.root, folder),
            self._scan_every,
            unknown,
            own_events=False,
            recursive=folder != LOOSE,
        )
        self._sources = self._sources | {folder: source}
        return source

    def maintain(self) -> None:
        try:
            if self._root.follow() or time.monotonic() >= self._list_at:
                self._list_at = time.monotonic() + self._scan_every
                self.found = self._list()
            self.problem = None
        except OSError as error:
            self.problem, self._list_at = self._root.complaint(error), 0
        for source in self._sources.values():
            source.maintain()

    def interrupt(self) -> None:
        for source in self._sources.values():
            source.interrupt()

    def close(self) -> None:
        self._root.close()
        for source in self._sources.values():
            source.close()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self._root.notice_removal(event)
        keys = [self._root.relative(path) for path in (event.src_path, event.dest_path) if path]
        for folder in {top_folder(key + "/" * event.is_directory) for key in keys}:
            if source := self._sources.get(folder):
                source.on_any_event(event)
            elif folder not in self.found and (event.is_directory or is_image_name(keys[-1])):
                self._list_at = 0

    def _list(self) -> frozenset[str]:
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
        path = os.path.join(self.root, folder)
        images = walk_files(path, is_image_name, errors.append, recursive=folder != LOOSE)
        return any(images) or any(isinstance(each, PermissionError) for each in errors)
