"""Times decoding and the forward passes by themselves, which bounds how fast scoring can be."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import torch

from monitor.common.cores import usable_cores
from monitor.imaging.decode import decode
from monitor.imaging.loading import load_batches
from monitor.imaging.ops import to_images
from monitor.imaging.preprocessing import Preprocessing
from monitor.imaging.views import DRAWS, simclr_views
from monitor.inference.lanes import Lanes
from monitor.inference.passes import Passes
from monitor.sources.files import read_file
from monitor.sources.item import Item

TIMED_BATCHES = 8


def _decode(preprocessing: Preprocessing, path: str) -> None:
    decode(read_file(path), preprocessing)


def decoding_seconds(paths: Sequence[str], preprocessing: Preprocessing) -> float:
    """Times decoding alone, with one process for each core and no pixels sent back."""
    with ProcessPoolExecutor(usable_cores(), get_context("fork")) as pool:
        work = partial(_decode, preprocessing)
        list(pool.map(work, paths[: usable_cores()]))
        chunk = max(1, len(paths) // usable_cores() // 32)
        return min(timed(lambda: list(pool.map(work, paths, chunksize=chunk))) for _ in range(3))


def passes_seconds(lanes: Lanes, items: Sequence[Item], preprocessing: Preprocessing) -> float:
    """Times the forward passes alone, at scoring's precision, on inputs already on the device."""
    (batch,) = load_batches(items[: lanes.batch_size], preprocessing, lanes.batch_size)
    images = to_images(batch.pixels, lanes.device)
    draws = torch.rand(len(images), DRAWS, device=lanes.device)
    views = simclr_views(images, draws, lanes.plan.lanes[0].views)
    views.cpu()

    @torch.inference_mode()
    def run(passes: Passes, _: int) -> None:
        models = passes.in_use
        for output in (models.model(images)[0], models.model(views)[0], models.witnessed(images)):
            output.cpu()

    batches = TIMED_BATCHES * len(lanes.plan.lanes)
    best = min(timed(lambda: list(lanes.map(run, range(batches)))) for _ in range(3))
    return best / batches / len(images) * len(items)


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
