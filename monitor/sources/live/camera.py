"""A live camera. It cannot be asked to wait, so frames that find no room are counted as lost."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress

import av
from av.container import InputContainer

from monitor.common.errors import MonitorError
from monitor.common.urls import host_only
from monitor.sources.archives.frames import DECODER_LIMITS, as_image, reason_for, slot
from monitor.sources.item import Item, LostItem, SentItem
from monitor.sources.live.base import Source
from monitor.sources.live.buffer import Buffer
from storage.records import iso_time

OPEN_SECONDS, READ_SECONDS = 15, 10
MAX_BACKOFF_SECONDS = 15
# Over UDP, lost packets smear the picture, and that would read as a drop in accuracy.
OPTIONS = {"rtsp_transport": "tcp"}


def probe_camera(url: str) -> str:
    frame = next(_frames(url, 1, lambda: False))
    return f"{host_only(url)} sends {frame.width}x{frame.height}"


def _frames(url: str, fps: float, stopping: Callable[[], bool]) -> Iterator[av.VideoFrame]:
    """Yields frames until `stopping`. Raises `MonitorError` if they end before that."""
    try:
        with av.open(
            url,
            options=DECODER_LIMITS,
            container_options=OPTIONS,
            timeout=(OPEN_SECONDS, READ_SECONDS),
        ) as camera:
            if not camera.streams.video:
                reason = "it sends none"
            elif not camera.streams.video[0].codec_context:
                reason = "its codec is unknown"
            elif (camera.duration or 0) > 0:
                reason = "it is a recording, and would count again each time; use backfill"
            else:
                camera.streams.video[0].codec_context.options = dict(DECODER_LIMITS)
                yield from _sampled(camera, fps, stopping)
                reason = "the stream ended"
    except av.FFmpegError as error:
        reason = "it timed out" if isinstance(error, av.ExitError) else reason_for(error)
    if not stopping():
        raise MonitorError(f"no video from {host_only(url)}: {reason}")


def _sampled(
    camera: InputContainer, fps: float, stopping: Callable[[], bool]
) -> Iterator[av.VideoFrame]:
    # MJPEG over HTTP has no timestamps, and FFmpeg makes up 25 a second.
    timed = camera.format.name not in ("mpjpeg", "mjpeg")
    last_slot, seen_key_frame = None, False
    for packet in camera.demux(camera.streams.video[0]):
        if stopping():
            return
        with suppress(av.InvalidDataError):
            for frame in packet.decode():
                # Frames before the first key frame are garbled.
                seen_key_frame |= frame.key_frame
                present = slot((frame.time or 0) if timed else time.monotonic(), fps)
                if seen_key_frame and present != last_slot:
                    last_slot = present
                    yield frame


class CameraSource(Source):
    """A source that samples frames from a camera's URL, and reconnects when it drops."""

    waits = False

    def __init__(self, url: str, fps: float) -> None:
        self._url, self._fps = url, fps
        self._buffer = Buffer()
        self._lost, self._losing = 0, threading.Lock()
        self._retry_at, self._backoff = 0.0, 0.5
        self.recovered = True

    def __str__(self) -> str:
        return f"taking {self._fps:g} frames a second from {host_only(self._url)}"

    @property
    def backlog(self) -> int:
        return len(self._buffer)

    def take(self, most: int) -> list[Item]:
        with self._losing:
            lost, self._lost = self._lost, 0
        gap = [LostItem(str(uuid.uuid4()), time.time(), images=lost)] if lost else []
        return [*gap, *self._buffer.take(most)]

    def would_offer_again(self, item: Item) -> bool:
        return False

    def maintain(self) -> None:
        """Connects and buffers frames. It returns only when the connection ends."""
        if time.monotonic() < self._retry_at:
            return
        try:
            for frame in _frames(self._url, self._fps, lambda: self.stopping):
                self._offer(frame)
        except MonitorError as error:
            self.report(str(error))
        self._retry_at = time.monotonic() + self._backoff
        self._backoff = min(2 * self._backoff, MAX_BACKOFF_SECONDS)

    def _offer(self, frame: av.VideoFrame) -> None:
        self.problem, self._backoff = None, 0.5
        if not self._buffer.room_for(3 * frame.width * frame.height):
            with self._losing:
                self._lost += 1
            return
        data, now = as_image(frame), time.time()
        key = f"{iso_time(now)}#{uuid.uuid4().hex[:12]}"
        self._buffer.put(SentItem(key, now, size=len(data), data=data))
