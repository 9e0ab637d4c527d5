"""Makes large JPEGs from small photos, with grain so that they decode as slowly as real ones."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from monitor.sources.files import list_images

GRAIN, QUALITY = 4, 90


def enlarge(source: Path, folder: Path, size: tuple[int, int], count: int) -> None:
    """Writes `count` enlarged photos, taken at even steps through `source`."""
    items = list_images([source])

    def write(number: int) -> None:
        photo = Image.open(items[number * len(items) // count].path).convert("RGB")
        large = np.asarray(photo.resize(size, Image.Resampling.BICUBIC))
        grain = np.random.default_rng(number).standard_normal((*large.shape[:2], 1), np.float32)
        grainy = Image.fromarray((large + GRAIN * grain).clip(0, 255).astype(np.uint8))
        grainy.save(folder / f"{number:06}.jpg", quality=QUALITY)

    folder.mkdir(parents=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(count)))
