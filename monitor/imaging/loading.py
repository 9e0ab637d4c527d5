"""Items to batches of pixels, decoded by threads that run ahead of the model."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from monitor.imaging.decode import decode_opened, open_image, render
from monitor.imaging.look import Look, looks_of
from monitor.imaging.preprocessing import Preprocessing
from monitor.imaging.thumbnails import shrink
from monitor.sources.files import read_ahead
from monitor.sources.item import Item, UnreadableImage, fingerprint

Thing = TypeVar("Thing")
Pixels = NDArray[np.uint8]
"""Images as (n, size, size, 3)."""

MAX_THREADS = 16
TINY_BYTES = 4096
"""Decoding files this small is nearly all Python, and threads would only fight for the GIL."""


@dataclass(slots=True, kw_only=True)
class OpenItem(Item):
    """A picture that a caller of the Python API has in memory."""

    picture: Image.Image
    fitted: bool = False
    """Whether it is already resized and cropped for the model."""


@dataclass(slots=True)
class Reading:
    """What came of reading one item."""

    item: Item
    digest: int = 0
    size: int = 0
    error: str | None = None
    shape: tuple[int, int] = (0, 0)
    """Its own width and height, as stored."""
    look: Look = ()
    thumbnail: bytes = b""


@dataclass(frozen=True)
class Batch:
    readings: list[Reading]
    pixels: Pixels
    """One image for each reading that has no error."""


def load_batches(
    items: Iterable[Item],
    preprocessing: Preprocessing,
    batch_size: int,
    *,
    thumbnails: bool = False,
) -> Iterator[Batch]:
    """Batches in the order of `items`. Memory is bounded by the number of threads."""
    pool = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="decode")
    ahead: deque[Future[Batch]] = deque()
    try:
        for batch in in_chunks(items, batch_size):
            threads = threads_for(batch)
            ready = [ahead.popleft().result() for _ in range(len(ahead) + 1 - threads)]
            ahead.append(pool.submit(_load, batch, preprocessing, thumbnails))
            yield from ready
        while ahead:
            yield ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def in_chunks(things: Iterable[Thing], size: int) -> Iterator[list[Thing]]:
    rest = iter(things)
    while chunk := list(islice(rest, size)):
        yield chunk


def threads_for(items: Sequence[Item]) -> int:
    if any(item.remote for item in items):
        return MAX_THREADS
    tiny = sum(item.size for item in items) <= TINY_BYTES * len(items)
    return 1 if tiny else min(usable_cores(), MAX_THREADS)


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _load(items: Sequence[Item], preprocessing: Preprocessing, thumbnails: bool) -> Batch:
    read_ahead(items)
    readings = [Reading(item) for item in items]
    side, count = preprocessing.size, 0
    pixels: Pixels = np.empty((len(items), side, side, 3), np.uint8)
    for reading in readings:
        try:
            pixels[count] = np.frombuffer(_pixels(reading, preprocessing), np.uint8).reshape(
                side, side, 3
            )
            count += 1
        except UnreadableImage as error:
            reading.error = str(error)
    pixels = pixels[:count]
    readable = [reading for reading in readings if reading.error is None]
    for reading, image, look in zip(readable, pixels, looks_of(pixels), strict=True):
        reading.look, reading.thumbnail = look, shrink(image) if thumbnails else b""
    return Batch(readings, pixels)


def _pixels(reading: Reading, preprocessing: Preprocessing) -> bytes:
    item = reading.item
    if isinstance(item, OpenItem):
        reading.shape = item.picture.size
        if item.fitted:
            return preprocessing.squared(item.picture).tobytes()
        return render(item.picture, preprocessing)
    data = item.read()
    reading.digest, reading.size = fingerprint(data), len(data)
    image = open_image(data)
    reading.shape = image.size
    return decode_opened(image, preprocessing)
