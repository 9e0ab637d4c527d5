"""Decodes images in child processes: outside the GIL, where a crash or hang costs one image."""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar, cast

from monitor.common.child_process import ChildDied, ChildProcess
from monitor.imaging.decode_batch import (
    Decoded,
    Encoded,
    decode_all,
    joined,
    set_aside,
    timed,
    while_in_time,
)
from monitor.imaging.preprocessing import Preprocessing
from monitor.sources.item import UnreadableImage

Result = TypeVar("Result")


_idle: list[ChildProcess] = []
os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def close_idle() -> None:
    with suppress(IndexError):
        while True:
            _idle.pop().close()


@contextmanager
def _a_child() -> Iterator[ChildProcess]:
    """Lend an idle decoder, or start one. The pool grows to the most ever in use at once."""
    process = _idle_child() or ChildProcess(UnreadableImage)
    try:
        yield process
    except UnreadableImage:
        _idle.append(process)
        raise
    except BaseException:
        process.close()
        # Whatever killed it may have killed the idle ones too, and a retry must not get those.
        close_idle()
        raise
    _idle.append(process)


def _idle_child() -> ChildProcess | None:
    with suppress(IndexError):
        while not (process := _idle.pop()).alive:
            process.close()
        return process
    return None


def call_in_child(function: Callable[..., Result], *arguments: object) -> Result:
    """Call `function` in a decoder process, and try once more if that process dies.

    Raises `UnreadableImage` if the function does, or if the second process dies too.
    """
    with suppress(ChildDied):
        return cast(Result, _once(timed, (function, *arguments)))
    try:
        return cast(Result, _once(timed, (function, *arguments)))
    except ChildDied as death:
        raise UnreadableImage(str(death)) from death


def _once(function: Callable[..., Result], arguments: tuple[object, ...]) -> Result:
    with _a_child() as process:
        return process.call(function, *arguments)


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
        except ChildDied as death:
            return set_aside(image, preprocessing, str(death))

    with suppress(ChildDied):
        return _once(decode_all, (images, preprocessing, thumbnails))
    return joined(list(map(alone, while_in_time(images))))
