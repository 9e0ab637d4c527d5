"""Randomness that depends on an image's content alone, not on its name, order or batch."""

import numpy as np
from numpy.typing import NDArray

from monitor.imaging.preprocessing import Pixels
from monitor.sources.item import fingerprint

Hashes = NDArray[np.int64]


def content_hashes(pixels: Pixels) -> Hashes:
    return np.array([fingerprint(image.data) for image in np.ascontiguousarray(pixels)], np.int64)


def uniforms(hashes: Hashes, count: int) -> NDArray[np.float32]:
    """Return (n, count) numbers in [0, 1), by SplitMix64 seeded with each image's hash."""
    steps = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    state = hashes.view(np.uint64)[:, None] + steps
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return (state >> np.uint64(40)).astype(np.float32) / np.float32(2**24)
