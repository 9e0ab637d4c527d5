"""A live camera. It cannot be asked to wait, so frames that find no room are counted as lost."""

import threading
import time
import uuid
from collections.abc import Iterator

from monitor.common.child_process import ChildDied, ChildProcess
from monitor.common.errors import MonitorError
from monitor.common.urls import host_only
from monitor.sources.item import Item, LostItem, SentItem
from monitor.sources.live.base import Source
from monitor.sources.live.buffer import Buffer
from monitor.sources.live.camera_decoding import NoVideo, camera_images
from storage.records import iso_time

MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.5, 15


def probe_camera(url: str) -> str:
    with ChildProcess(NoVideo) as decoder:
        _, width, height, _ = next(_images(decoder, url, 1)).split(maxsplit=3)
    return f"{host_only(url)} sends {int(width)}x{int(height)}"


def _images(decoder: ChildProcess, url: str, fps: float) -> Iterator[bytes]:
    """Yields frames as PPM images, until it raises `MonitorError`."""
    try:
        yield from decoder.stream(camera_images, url, fps)
    except (NoVideo, ChildDied) as error:
        raise MonitorError(f"no video from {host_only(url)}: {error}") from error


class CameraSource(Source):
    """A source that samples frames from a camera's URL, and reconnects when it drops."""

    waits = False

    def __init__(self, url: str, fps: float) -> None:
        self._url, self._fps = url, fps
        self._buffer = Buffer()
        self._lost, self._losing = 0, threading.Lock()
        self._retry_at, self._backoff = 0.0, MIN_BACKOFF_SECONDS
        self._decoder: ChildProcess | None = None
        """Kept between connections, since a camera that is down is tried again and again."""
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
            if not (self._decoder and self._decoder.alive):
                self.close()
                self._decoder = ChildProcess(NoVideo)
            for image in () if self.stopping else _images(self._decoder, self._url, self._fps):
                self._offer(image)
        except MonitorError as error:
            if not self.stopping:
                self.report(str(error))
        except BaseException:
            self.close()  # It may be in the middle of a connection.
            raise
        finally:
            self._retry_at = time.monotonic() + self._backoff
            self._backoff = min(2 * self._backoff, MAX_BACKOFF_SECONDS)

    def interrupt(self) -> None:
        super().interrupt()
        if decoder := self._decoder:
            decoder.kill()

    def close(self) -> None:
        if self._decoder:
            self._decoder.close()

    def _offer(self, image: bytes) -> None:
        self.problem, self._backoff = None, MIN_BACKOFF_SECONDS
        if not self._buffer.room_for(len(image)):
            with self._losing:
                self._lost += 1
            return
        now = time.time()
        key = f"{iso_time(now)}#{uuid.uuid4().hex[:12]}"
        self._buffer.put(SentItem(key, now, size=len(image), data=image))
