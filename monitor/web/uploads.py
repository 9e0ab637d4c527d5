"""Receives the bodies of posts side by side, within one budget of memory."""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field


class CrowdedOut(Exception):
    """The upload was dropped, to make room for faster ones."""


@dataclass(eq=False)
class _Upload:
    timeout: asyncio.Timeout
    began: float = field(default_factory=time.monotonic)
    body: bytearray = field(default_factory=bytearray)
    size: int = 0
    """What it holds of the budget."""
    dropped: bool = False


class Uploads:
    """The uploads under way. None waits for another: when memory is short, the slowest gives way.

    An upload is charged only for the bytes that have arrived, so one that stalls early costs
    next to nothing.
    """

    def __init__(self, most_bytes: int, seconds: float) -> None:
        self._free, self._seconds = most_bytes, seconds
        self._arriving: set[_Upload] = set()

    @asynccontextmanager
    async def receive(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytearray]:
        """Yields a whole body, which is charged for until the block ends.

        Raises `TimeoutError` or `CrowdedOut`.
        """
        upload = _Upload(asyncio.timeout(self._seconds))
        try:
            await self._fill(upload, chunks)
            yield upload.body
        finally:
            self._release(upload)

    async def _fill(self, upload: _Upload, chunks: AsyncIterable[bytes]) -> None:
        try:
            async with upload.timeout:
                async for chunk in chunks:
                    if upload.dropped:
                        break
                    self._arriving.add(upload)
                    upload.body += chunk
                    upload.size += len(chunk)
                    self._free -= len(chunk)
                    while self._free < 0:
                        self._drop_slowest()
        except TimeoutError:
            if not upload.dropped:
                raise
        finally:
            self._arriving.discard(upload)
        if upload.dropped:
            raise CrowdedOut

    def _drop_slowest(self) -> None:
        now = time.monotonic()
        slowest = max(self._arriving, key=lambda each: (now - each.began) / max(each.size, 1))
        self._arriving.remove(slowest)
        self._release(slowest)
        slowest.dropped = True
        if not slowest.timeout.expired():
            slowest.timeout.reschedule(0)

    def _release(self, upload: _Upload) -> None:
        self._free += upload.size
        upload.size = 0
        upload.body.clear()
