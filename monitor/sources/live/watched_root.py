"""The folder at a path, which may be removed, replaced or linked elsewhere, and its events."""

import errno
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from monitor.sources.live.file_events import Listener

if sys.platform == "linux":
    from monitor.sources.live.inotify import InotifyTreeWatch as TreeWatch
else:
    from monitor.sources.live.file_events import TreeWatch

log = logging.getLogger(__name__)

LIMITS = {
    errno.ENOSPC: "raise fs.inotify.max_user_watches",
    errno.EMFILE: "raise fs.inotify.max_user_instances, or the limit on open files",
}


class Root:
    """The top of a watched folder. It notices when the folder is replaced, and watches anew."""

    def __init__(self, path: Path, listener: Listener) -> None:
        self.path = os.path.abspath(path)
        self.real_path = self.path
        """The path with links resolved. Events are watched there, as they do not follow links."""
        self.in_doubt = False
        """Set it when events lose track, since a new folder may get the old one's inode number."""
        self._events = TreeWatch(listener)
        self._inode: tuple[int, int] | None = None
        self._entered: set[str] | None = None
        self._closed = self._warned = False

    def follow(self) -> bool:
        """Returns whether this may be another folder than at the last call. Raises `OSError`."""
        in_doubt = self.in_doubt
        if in_doubt:
            self.in_doubt = False
        try:
            stat = os.stat(self.path)
        except OSError:
            self._inode = None
            self._events.keep_only(())
            raise
        if self._inode == (stat.st_dev, stat.st_ino):
            return in_doubt
        self._events.keep_only(())
        self.real_path = os.path.realpath(self.path)
        self._inode = (stat.st_dev, stat.st_ino)
        return True

    def watch(self, folder: str) -> None:
        """Asks for the events of a folder that is about to be listed, given by its real path.

        One that was reached through a link to another tree gets none.
        """
        top, path = os.path.join(self.real_path, ""), os.path.join(folder, "")
        if not path.startswith(top):
            return
        key = path.removeprefix(top)
        if self._entered is not None:
            self._entered.add(key)
        try:
            self._events.add(key, folder)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            pass  # The listing fails too, and says why.
        except OSError as error:
            if not self._warned:
                self._warned = True
                why = LIMITS.get(error.errno or 0, error)
                log.warning("No file events for %s (%s); scans will find new files", folder, why)
        # `close` does not wait for a scan, which may be stuck on a dead mount.
        if self._closed:
            self._events.keep_only(())

    @contextmanager
    def watching_anew(self) -> Iterator[None]:
        """Gives back the watches of all folders that are not passed to `watch` in this block."""
        self._entered = set()
        try:
            yield
            self._events.keep_only(self._entered)
        finally:
            self._entered = None

    def complaint(self, error: OSError) -> str:
        return f"cannot watch {self.path}: {error.strerror}"

    def close(self) -> None:
        self._closed = True
        self._events.keep_only(())
