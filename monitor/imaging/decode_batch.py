"""Decoding a batch, in a child process."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np

from monitor.common.child_program import limit_time
from monitor.imaging.decode import decode_opened, open_image
from monitor.imaging.look import Look, looks_of
from monitor.imaging.preprocessing import Pixels, Preprocessing
from monitor.imaging.seeding import Hashes, content_hashes
from monitor.imaging.thumbnails import shrink
from monitor.sources.files import read_file
from monitor.sources.item import UnreadableImage, fingerprint

BATCH_SECONDS = 2
"""Batches of costly images are cut short, so that one stream cannot hold up the others."""
Result = TypeVar("Result")

PATIENCE_SECONDS = 10
"""The time limit for one image."""
PIXELS_A_SECOND = 1_000_000
"""An image gets one more second to decode for each this many pixels.

The slowest format, JPEG 2000, is several times as fast.
"""


class Rendered(NamedTuple):
    """A picture that was passed in memory, and is already resized for the model."""

    shape: tuple[int, int]
    pixels: bytes


Encoded = str | bytes | Rendered | UnreadableImage
"""One input to a decoder: a path, a file's content, ready pixels, or the error from reading it."""
Facts = tuple[int, int, str | None, tuple[int, int], Look, bytes]
"""The fields of a `Reading` after its item. Plain tuples are the quickest to send."""


class Decoded(NamedTuple):
    """A decoded batch: facts about every image, and the pixels and hashes of the readable ones."""

    facts: list[Facts]
    pixels: Pixels
    """One image for each of `facts` that has no error."""
    hashes: Hashes


def decode_all(
    images: Sequence[Encoded],
    preprocessing: Preprocessing,
    thumbnails: bool,
) -> Decoded:
    """Decodes at least one image, and leaves the rest out once `BATCH_SECONDS` have passed."""
    heads, buffer = [], bytearray()
    for image in while_in_time(images):
        digest, size, error, shape = 0, 0, None, (0, 0)
        # No time limit while the file is read: a slow disk is not the image's fault.
        limit_time(0)
        try:
            if isinstance(image, UnreadableImage):
                raise image
            if isinstance(image, Rendered):
                shape = image.shape
                buffer += image.pixels
            else:
                data = read_file(image) if isinstance(image, str) else image
                digest, size = fingerprint(data), len(data)
                limit_time(PATIENCE_SECONDS)
                opened = open_image(data)
                shape = opened.size
                if longer := shape[0] * shape[1] // PIXELS_A_SECOND:
                    limit_time(PATIENCE_SECONDS + longer)
                buffer += decode_opened(opened, preprocessing)
        except UnreadableImage as failure:
            error = str(failure)
        heads.append((digest, size, error, shape))
    limit_time(0)
    pixels = np.frombuffer(buffer, np.uint8).reshape(-1, preprocessing.size, preprocessing.size, 3)
    small = map(shrink, pixels) if thumbnails else [b""] * len(pixels)
    tails = zip(looks_of(pixels), small, strict=True)
    facts = [(*head, (), b"") if head[2] else (*head, *next(tails)) for head in heads]
    return Decoded(facts, pixels, content_hashes(pixels))


def while_in_time(images: Sequence[Encoded]) -> Iterator[Encoded]:
    deadline = time.monotonic() + BATCH_SECONDS
    for image in images:
        yield image
        if time.monotonic() > deadline:
            return


def timed(function: Callable[..., Result], *arguments: object) -> Result:
    """Call `function` under the time limit for one image."""
    limit_time(PATIENCE_SECONDS)
    return function(*arguments)


def set_aside(image: Encoded, preprocessing: Preprocessing, reason: str) -> Decoded:
    """Mark an image as unreadable. Its digest is kept, so that the ledger recognises it later."""
    data = image if isinstance(image, bytes) else b""
    with suppress(UnreadableImage):
        data = read_file(image) if isinstance(image, str) else data
    pixels = np.empty((0, preprocessing.size, preprocessing.size, 3), np.uint8)
    facts: Facts = (fingerprint(data), len(data), reason, (0, 0), (), b"")
    return Decoded([facts], pixels, content_hashes(pixels))


def joined(parts: Sequence[Decoded]) -> Decoded:
    if len(parts) == 1:
        return parts[0]
    facts, pixels, hashes = zip(*parts, strict=True)
    return Decoded(
        [each for part in facts for each in part], np.concatenate(pixels), np.concatenate(hashes)
    )
