"""Reads video files with FFmpeg. It sets time limits, so it runs only in a child process."""

import errno
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from fractions import Fraction
from itertools import chain, dropwhile, islice
from typing import IO, NamedTuple

import av
import numpy as np
from av.container import InputContainer

from monitor.common.child_program import limit_time, untimed
from monitor.sources.archives.stored import Place
from monitor.sources.item import UnreadableImage

# FFmpeg goes by content, and a playlist under a video's name would have it open other things.
FILE_FORMATS = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg"}
NEAR_SECONDS = 10
"""For a frame up to this far ahead, decoding forward is cheaper than seeking."""
PATIENCE_SECONDS = 30
"""The time limit for opening a video, and for each of its packets."""
MAX_OPEN_VIDEOS = 4
MAX_FRAME_PIXELS = 8192 * 8192
DECODER_LIMITS = {"max_pixels": str(MAX_FRAME_PIXELS)}
"""FFmpeg checks it before it allocates a frame, so it also holds where the size changes midway."""


def reason_for(error: av.FFmpegError) -> str:
    """Describes an error without its URL. FFmpeg reports an oversized frame as a plain EINVAL."""
    limit = f", or a frame over the limit of {MAX_FRAME_PIXELS:,} pixels"
    return f"{error.strerror}{limit if error.errno == errno.EINVAL else ''}"


def as_image(frame: av.VideoFrame) -> bytes:
    """Encodes a frame, turned upright, as PPM, which is lossless and costs no compression."""
    pixels = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
    return b"P6 %d %d 255\n%b" % (pixels.shape[1], pixels.shape[0], pixels.tobytes())


def slot(seconds: float | Fraction, fps: float) -> int:
    """Numbers the stretches of 1 / `fps` seconds. The first frame of each is scored."""
    return math.floor(seconds * fps + 1e-6)


class Timeline(NamedTuple):
    """When each frame of a video is shown."""

    ticks: list[int]
    """The timestamps, in order."""
    unit: av.AVRational | Fraction
    """The seconds in one tick."""
    frame_bytes: int
    recorded_at: float | None
    damage: str | None
    """Why the rest of the frames could not be listed."""


def read_timeline(place: Place) -> Timeline:
    """Lists the frames without decoding them. Raises `UnreadableImage`."""
    ticks, damage = [], None
    with _opened(place) as container:
        stream, began = container.streams.video[0], _creation_time(container)
        unit, size = stream.time_base or Fraction(1), 3 * stream.width * stream.height
        try:
            with _damage_explained():
                for packet in container.demux(stream):
                    limit_time(PATIENCE_SECONDS)
                    if (tick := _tick(packet)) is not None and not packet.is_discard:
                        ticks.append(tick)
        except UnreadableImage as error:
            damage = str(error)
    return Timeline(sorted(ticks), unit, size, began, damage)


def read_frames(place: Place, stamp: int, ticks: Sequence[int]) -> dict[int, bytes]:
    """Returns these frames as images, up to one that is unreadable. Raises if that is the first.

    The video stays open there, since frames are read in runs.
    """
    reader = _readers.pop((place, stamp), None) or _Reader(place)
    images: dict[int, bytes] = {}
    limit_time(PATIENCE_SECONDS)
    try:
        with ExitStack() as on_failure:
            on_failure.push(reader.stack)
            for tick in ticks:
                images[tick] = as_image(reader.frame_at(tick))
            on_failure.pop_all()
    except UnreadableImage:
        if images:
            return images
        raise
    _readers[place, stamp] = reader
    if len(_readers) > MAX_OPEN_VIDEOS:
        _readers.pop(next(iter(_readers))).stack.close()
    return images


def _tick(timed: "av.Packet[av.VideoStream] | av.VideoFrame") -> int | None:
    return timed.dts if timed.pts is None else timed.pts


def _creation_time(container: InputContainer) -> float | None:
    with suppress(KeyError, ValueError):
        moment = datetime.fromisoformat(container.metadata["creation_time"])
        return moment.timestamp() if moment.tzinfo else None
    return None


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise UnreadableImage(f"the video is damaged or cut short: {reason_for(error)}") from error


class _UntimedFile:
    """A file whose reads are outside the time limit: a slow disk is not the video's fault."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.seek, self.tell = file, file.seek, file.tell
        # FFmpeg takes the name's ending as a hint of the format.
        self.name = str(getattr(file, "name", ""))

    def read(self, size: int = -1, /) -> bytes:
        with untimed():
            return self._file.read(size)


@contextmanager
def _opened(place: Place) -> Iterator[InputContainer]:
    with ExitStack() as stack:
        file = _UntimedFile(stack.enter_context(place.open()))
        stack.enter_context(_damage_explained())
        limit_time(PATIENCE_SECONDS)
        container = stack.enter_context(
            av.open(file, "r", options=DECODER_LIMITS, container_options=FILE_FORMATS)
        )
        if not container.streams.video:
            raise UnreadableImage("the file holds no video")
        if not (decoder := container.streams.video[0].codec_context):
            raise UnreadableImage("the video's codec is unknown")
        decoder.options = dict(DECODER_LIMITS)
        yield container


class _Reader:
    def __init__(self, place: Place) -> None:
        self.stack = ExitStack()
        self._container = self.stack.enter_context(_opened(place))
        self._stream = self._container.streams.video[0]
        self._near = round(NEAR_SECONDS / (self._stream.time_base or 1))
        self._frames = self._decode()
        self._position = (self._stream.start_time or 0) - 1

    def frame_at(self, tick: int) -> av.VideoFrame:
        if not 0 < tick - self._position <= self._near:
            self._seek_before(tick)
        for position, frame in self._frames:
            self._position = position
            if position == tick:
                return frame
            if position > tick:
                break
        raise UnreadableImage("the frame could not be decoded")

    def _seek_before(self, tick: int) -> None:
        """Formats with no index can land late, so this goes further back until it is early."""
        start, margin = self._stream.start_time or 0, 0
        while True:
            self._container.seek(max(tick - margin, 0), stream=self._stream)
            rest = dropwhile(lambda timed: not timed[1].key_frame, self._decode())
            first = list(islice(rest, 1))
            self._frames = chain(first, rest)
            if (first and first[0][0] <= tick) or tick - margin < start:
                return
            margin = 2 * margin + self._near

    def _decode(self) -> Iterator[tuple[int, av.VideoFrame]]:
        for packet in self._container.demux(self._stream):
            limit_time(PATIENCE_SECONDS)
            # One bad packet costs its own frames, not the rest of the video.
            with suppress(av.InvalidDataError):
                for frame in packet.decode():
                    if (tick := _tick(frame)) is not None:
                        yield tick, frame


_readers: dict[tuple[Place, int], _Reader] = {}
"""The open videos, with the one that was read longest ago first."""
