"""Video frames as images. A frame of a file is a reference, and is decoded when it is read."""

import errno
import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from itertools import chain, dropwhile, islice

import av
import numpy as np
from av.container import InputContainer

from monitor.sources.archives.stored import Place, StoredItem, Timed
from monitor.sources.item import UnreadableImage

# FFmpeg goes by content, and a playlist under a video's name would have it open other things.
FILE_FORMATS = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg"}
NEAR_SECONDS = 10
"""For a frame up to this far ahead, decoding forward is cheaper than seeking."""
MAX_IDLE_READERS = 8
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


@dataclass(slots=True)
class Frame(Timed):
    """One frame of a video file."""

    tick: int = 0
    """Its timestamp, in the video's own units."""

    def read(self) -> bytes:
        with _reader_for(self) as reader:
            return as_image(reader.frame_at(self.tick))


def frames(video: StoredItem, fps: float) -> Iterator[Frame]:
    """Lists the frames to score, without decoding them. Raises `UnreadableImage`.

    The file's modification time is taken as the time of its last frame.
    """
    ticks: list[int] = []
    with _opened(video.place) as container:
        stream, began = container.streams.video[0], _creation_time(container)
        unit, size = stream.time_base or Fraction(1), 3 * stream.width * stream.height
        damage = None
        try:
            with _damage_explained():
                for packet in container.demux(stream):
                    if (tick := _tick(packet)) is not None and not packet.is_discard:
                        ticks.append(tick)
        except UnreadableImage as error:
            damage = error
    ticks.sort()
    last_slot = -1
    for tick in ticks:
        offset = float((tick - ticks[0]) * unit)
        if slot(offset, fps) > last_slot:
            last_slot = slot(offset, fps)
            yield Frame(
                f"{video.key}#t={offset:.3f}",
                video.made_at - float((ticks[-1] - tick) * unit),
                stamp=video.stamp,
                size=size,
                place=video.place,
                tick=tick,
                offset=offset,
                recorded_at=began,
            )
    if damage or not ticks:
        raise damage or UnreadableImage("the video has no frames")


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


@contextmanager
def _opened(place: Place) -> Iterator[InputContainer]:
    with (
        place.open() as file,
        _damage_explained(),
        av.open(
            file,
            "r",
            options=DECODER_LIMITS,
            container_options=FILE_FORMATS,
        ) as container,
    ):
        if not container.streams.video:
            raise UnreadableImage("the file holds no video")
        if not (decoder := container.streams.video[0].codec_context):
            raise UnreadableImage("the video's codec is unknown")
        decoder.options = dict(DECODER_LIMITS)
        yield container


class _Reader:
    def __init__(self, frame: Frame) -> None:
        self.video = (frame.place, frame.stamp)
        self.stack = ExitStack()
        self._container = self.stack.enter_context(_opened(frame.place))
        self._stream = self._container.streams.video[0]
        self._near = round(NEAR_SECONDS / (self._stream.time_base or 1))
        self._frames = self._decode()
        self._position = (self._stream.start_time or 0) - 1

    def is_near(self, tick: int) -> bool:
        return 0 < tick - self._position <= self._near

    def frame_at(self, tick: int) -> av.VideoFrame:
        if not self.is_near(tick):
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
            # One bad packet costs its own frames, not the rest of the video.
            with suppress(av.InvalidDataError):
                for frame in packet.decode():
                    if (tick := _tick(frame)) is not None:
                        yield tick, frame


_idle: list[_Reader] = []
_choosing = threading.Lock()


@contextmanager
def _reader_for(frame: Frame) -> Iterator[_Reader]:
    """Frames are read in runs, by several threads; each run keeps a decoder at its place."""
    with _choosing:
        video = (frame.place, frame.stamp)
        near = (each for each in _idle if each.video == video and each.is_near(frame.tick))
        if reader := next(near, None):
            _idle.remove(reader)
    reader = reader or _Reader(frame)
    with ExitStack() as on_failure:
        on_failure.push(reader.stack)
        yield reader
        on_failure.pop_all()
    with _choosing:
        _idle.insert(0, reader)
        while len(_idle) > MAX_IDLE_READERS:
            _idle.pop().stack.close()
