"""The child processes that decode video files, and which of them reads which frame.

Frames are read in runs, by several threads, so each run gets back the decoder that is at its place.
"""

import atexit
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from monitor.common.child_process import ChildDied, ChildProcess
from monitor.common.errors import MonitorError
from monitor.sources.archives import video_decoding
from monitor.sources.archives.stored import Place
from monitor.sources.archives.video_decoding import NEAR_SECONDS, Timeline
from monitor.sources.item import UnreadableImage

Video = tuple[Place, int]
"""One version of a file: where it is, and its stamp."""


@dataclass(eq=False)
class _Decoder:
    """A child process, the frame that was last asked of it, and those that it read ahead."""

    child: ChildProcess = field(default_factory=lambda: ChildProcess(UnreadableImage, MonitorError))
    video: Video | None = None
    offset: float = 0
    ahead: dict[int, bytes] = field(default_factory=dict)

    def read(self, video: Video, offset: float, ticks: Sequence[int]) -> bytes:
        if video != self.video or ticks[0] not in self.ahead:
            self.ahead = self.child.call(video_decoding.read_frames, *video, ticks)
        self.video, self.offset = video, offset
        return self.ahead.pop(ticks[0])


_idle: list[_Decoder] = []
_choosing = threading.Lock()
_suspects: set[Video] = set()
"""Videos in which a decoder died. Nothing is read ahead in them, since it could die again."""
_fatal_frames: dict[Video, tuple[int, str]] = {}
"""Where a video killed its decoder, and how. Each later frame could cost another hang."""
os.register_at_fork(after_in_child=_idle.clear)


def read_timeline(place: Place) -> Timeline:
    """Raises `UnreadableImage`. If the decoder dies, a new one tries: it may have been killed."""
    with suppress(ChildDied), _using(_idle_decoder(None, 0)) as decoder:
        return decoder.child.call(video_decoding.read_timeline, place)
    try:
        with _using(_Decoder()) as decoder:
            return decoder.child.call(video_decoding.read_timeline, place)
    except ChildDied as death:
        raise UnreadableImage(str(death)) from death


def read_frame(video: Video, offset: float, tick: int, following: Sequence[int]) -> bytes:
    """Returns a frame as an image, and reads the `following` ones ahead. Raises `UnreadableImage`.

    If the decoder dies, a new one tries that frame alone.
    """
    if (fatal := _fatal_frames.get(video)) and tick >= fatal[0]:
        raise UnreadableImage(fatal[1])
    ticks = [tick] if video in _suspects else [tick, *following]
    with suppress(ChildDied), _using(_idle_decoder(video, offset)) as decoder:
        return decoder.read(video, offset, ticks)
    _suspects.add(video)
    try:
        with _using(_Decoder()) as decoder:
            return decoder.read(video, offset, [tick])
    except ChildDied as death:
        _fatal_frames[video] = (tick, str(death))
        raise UnreadableImage(str(death)) from death


@atexit.register
def close_idle() -> None:
    with _choosing:
        while _idle:
            _idle.pop().child.close()


@contextmanager
def _using(decoder: _Decoder) -> Iterator[_Decoder]:
    try:
        yield decoder
    except BaseException as error:
        if not isinstance(error, UnreadableImage):
            decoder.child.close()
        raise
    finally:
        if decoder.child.alive:
            with _choosing:
                _idle.append(decoder)
        else:
            decoder.child.close()


def _idle_decoder(video: Video | None, offset: float) -> _Decoder:
    """A new run takes the one that has been idle longest, whose own run is likeliest to be over."""
    with _choosing:
        near = [e for e in _idle if e.video == video and 0 < offset - e.offset <= NEAR_SECONDS]
        if chosen := max(near, key=lambda each: each.offset, default=next(iter(_idle), None)):
            _idle.remove(chosen)
    return chosen or _Decoder()
