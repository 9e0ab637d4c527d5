"""Distinct JPEGs with a photo's detail, to time decoding: mosaics of scikit-learn's two photos."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

TILE = 256


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--size", type=(int, int), default=(500, 375), show_default=True)
@click.option("--count", default=1000, show_default=True)
def main(folder: Path, size: tuple[int, int], count: int) -> None:
    scenes = [Image.fromarray(each) for each in load_sample_images().images]

    def write(number: int) -> None:
        random, mosaic = np.random.default_rng(number), Image.new("RGB", size)
        for left in range(0, size[0], TILE):
            for top in range(0, size[1], TILE):
                scene = scenes[random.integers(len(scenes))]
                x, y = (int(random.integers(side - TILE)) for side in scene.size)
                mosaic.paste(scene.crop((x, y, x + TILE, y + TILE)), (left, top))
        mosaic.save(folder / f"{number:06}.jpg", quality=90)

    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(count)))


if __name__ == "__main__":
    main()
