"""Locks on single bytes of a file, so that any number of them take one file handle."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Taken(Exception):
    """The byte is already locked, by this process or by another."""


# The kernel keeps these locks by process, and drops them all when any handle of the file is
# closed. So a process has one handle for each file, and its own list of the bytes that it holds.
_files: dict[Path, tuple[int, set[int]]] = {}
_changing = threading.Lock()


@contextmanager
def lock_byte(path: Path, offset: int) -> Iterator[None]:
    """Holds the byte until the block ends or the process dies. Raises `Taken`, or `OSError`."""
    with _changing:
        if path not in _files:
            path.parent.mkdir(exist_ok=True)
            _files[path] = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), set()
        handle, held = _files[path]
        if offset in held:
            raise Taken
        held.add(offset)
    try:
        try:
            fcntl.lockf(handle, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, offset)
        except (BlockingIOError, PermissionError) as error:
            raise Taken from error
        yield
    finally:
        with _changing:
            held.remove(offset)
            if held:
                fcntl.lockf(handle, fcntl.LOCK_UN, 1, offset)
            else:
                os.close(_files.pop(path)[0])
