"""Decodes images in child processes: outside the GIL, and where a crash or hang costs one image.

The children are plain subprocesses. Those of multiprocessing would run the caller's script again,
outlive a parent that is killed, and could not be started by a Dask worker.
"""

import atexit
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from typing import Any, TypeVar

from monitor.common.errors import MonitorError
from monitor.imaging import child
from monitor.imaging.decode_batch import (
    Decoded,
    Encoded,
    decode_all,
    joined,
    set_aside,
    while_in_time,
)
from monitor.imaging.preprocessing import Preprocessing
from monitor.sources.item import UnreadableImage

Result = TypeVar("Result")


class _Died(UnreadableImage):
    """A decoder process crashed or hung during a call."""


class _Child:
    """One decoder process, and the pipe to it."""

    def __init__(self) -> None:
        self._pipe, theirs = Pipe()
        paths = os.pathsep.join(map(os.path.abspath, sys.path))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", child.__name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdout=subprocess.DEVNULL,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": paths},
            )
        try:
            self._pipe.recv()
        except EOFError as error:
            raise MonitorError(
                f"an image decoder did not start: {sys.executable} ended with {self.close()}"
            ) from error

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, *request: object) -> Any:
        try:
            self._pipe.send(request)
            return self._pipe.recv()
        except (EOFError, OSError) as error:
            code = self._process.wait()
            how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            hung = code == -signal.SIGALRM
            raise _Died(
                "it hung the decoder" if hung else f"it crashed the decoder ({how})"
            ) from error

    def close(self) -> int:
        self._pipe.close()
        self._process.kill()
        return self._process.wait()


_idle: list[_Child] = []
os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def close_idle() -> None:
    while _idle:
        _idle.pop().close()


@contextmanager
def _a_child() -> Iterator[_Child]:
    """Lend an idle decoder, or start one. The pool grows to the most ever in use at once."""
    process = _idle_child() or _Child()
    try:
        yield process
    except BaseException:
        process.close()
        raise
    _idle.append(process)


def _idle_child() -> _Child | None:
    with suppress(IndexError):
        while not (process := _idle.pop()).alive:
            process.close()
        return process
    return None


def call_in_child(function: Callable[..., Result], *arguments: object) -> Result:
    """Call `function` in a decoder process, and try once more if that process dies.

    Raises `UnreadableImage` if the function does, or if the second process dies too.
    """
    with suppress(_Died):
        return _once(function, arguments)
    return _once(function, arguments)


def _once(function: Callable[..., Result], arguments: tuple[object, ...]) -> Result:
    with _a_child() as process:
        answer: Result | UnreadableImage = process.call(function, arguments)
    if isinstance(answer, UnreadableImage):
        raise answer
    return answer


def decode_in_child(
    images: Sequence[Encoded], preprocessing: Preprocessing, thumbnails: bool
) -> Decoded:
    """Decode a batch in a decoder process, or its first images if they are slow.

    If the process dies, each image is retried alone, and only one that kills a process again is
    marked unreadable.
    """

    def alone(image: Encoded) -> Decoded:
        try:
            return _once(decode_all, ([image], preprocessing, thumbnails))
        except _Died as death:
            return set_aside(image, preprocessing, str(death))

    with suppress(_Died):
        return _once(decode_all, (images, preprocessing, thumbnails))
    return joined(list(map(alone, while_in_time(images))))
