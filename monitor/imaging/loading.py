"""Reads and decodes items into batches of pixels, ahead of the model."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Semaphore

from PIL import Image

from monitor.common.cores import usable_cores
from monitor.common.in_order import in_chunks, in_order
from monitor.imaging.decode import render
from monitor.imaging.decode_batch import BATCH_SECONDS, Encoded, Rendered, joined
from monitor.imaging.decoders import decode_in_child
from monitor.imaging.look import Look
from monitor.imaging.preprocessing import Pixels, Preprocessing
from monitor.imaging.seeding import Hashes
from monitor.sources.files import FileItem, read_ahead
from monitor.sources.item import Item, UnreadableImage

MAX_DECODERS = REMOTE_READERS = 16
MAX_BYTES_AT_ONCE = 32 * 2**20
"""The encoded bytes that one reader thread may hold. It can go over by one image."""


@dataclass(slots=True, kw_only=True)
class OpenItem(Item):
    """A picture that a caller of the Python API has in memory."""

    picture: Image.Image
    fitted: bool = False
    """Whether it is already resized and cropped for the model."""


@dataclass(slots=True)
class Reading:
    """The outcome of reading one item: facts about the image, or why it is unreadable."""

    item: Item
    digest: int = 0
    size: int = 0
    error: str | None = None
    shape: tuple[int, int] = (0, 0)
    """The image's width and height, before any resizing."""
    look: Look = ()
    thumbnail: bytes = b""


@dataclass(frozen=True)
class Batch:
    """A batch of items after decoding: a reading for each, and the readable ones' pixels."""

    readings: list[Reading]
    pixels: Pixels
    """One image for each reading that has no error."""
    hashes: Hashes


def load_batches(
    items: Iterable[Item],
    preprocessing: Preprocessing,
    batch_size: int,
    *,
    thumbnails: bool = False,
    cores: int | None = None,
) -> Iterator[Batch]:
    """Yield batches in the order of `items`. Memory is bounded by the number of threads."""
    decoders = min(cores or usable_cores(), MAX_DECODERS)
    free = Semaphore(decoders)

    def load(batch: Sequence[Item]) -> tuple[Batch, Sequence[Item]]:
        """Also returns the items that there was no time for."""
        read_ahead(batch)
        parts, seconds = [], 0.0
        for images in _encoded(batch, preprocessing):
            with free:
                started = time.monotonic()
                parts.append(decode_in_child(images, preprocessing, thumbnails))
                seconds += time.monotonic() - started
            if len(parts[-1].facts) < len(images) or seconds > BATCH_SECONDS:
                break
        facts, pixels, hashes = joined(parts)
        readings = [Reading(item, *each) for item, each in zip(batch, facts, strict=False)]
        return Batch(readings, pixels, hashes), batch[len(readings) :]

    def in_batches(items: Iterable[Item], size: int) -> Iterator[Batch]:
        for batch, rest in in_order(pool, load, in_chunks(items, size), ahead):
            yield batch
            yield from in_batches(rest, len(batch.readings))

    def ahead(batch: Sequence[Item]) -> int:
        return REMOTE_READERS if batch[0].remote else decoders

    with ThreadPoolExecutor(REMOTE_READERS, thread_name_prefix="read") as pool:
        yield from in_batches(items, batch_size)


def _encoded(items: Sequence[Item], preprocessing: Preprocessing) -> Iterator[list[Encoded]]:
    images: list[Encoded] = []
    held = 0
    for item in items:
        if held > MAX_BYTES_AT_ONCE:
            yield images
            images, held = [], 0
        try:
            images.append(image := _for_decoder(item, preprocessing))
            held += len(image) if isinstance(image, bytes) else 0
        except UnreadableImage as error:
            images.append(UnreadableImage(str(error)))
    yield images


def _for_decoder(item: Item, preprocessing: Preprocessing) -> Encoded:
    if isinstance(item, FileItem):
        item.check_size()
        # Absolute, because a decoder keeps the working folder that it was started in.
        return item.path if item.path.startswith("/") else os.path.join(os.getcwd(), item.path)
    if not isinstance(item, OpenItem):
        return item.read()
    if item.fitted:
        return Rendered(item.picture.size, preprocessing.squared(item.picture).tobytes())
    return Rendered(item.picture.size, render(item.picture, preprocessing))
