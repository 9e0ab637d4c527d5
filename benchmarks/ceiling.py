"""The bare costs under scoring: decoding, and the forward passes, each timed by itself."""

import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import torch

from monitor.imaging.decode import decode
from monitor.imaging.loading import load_batches, usable_cores
from monitor.imaging.ops import to_images
from monitor.imaging.preprocessing import Preprocessing
from monitor.scoring.passes import Passes
from monitor.sources.item import Item

TIMED_BATCHES = 10


def _decode(preprocessing: Preprocessing, item: Item) -> None:
    decode(item.read(), preprocessing)


def decoding_seconds(items: Sequence[Item], preprocessing: Preprocessing) -> float:
    """With a process a core, and no pixels handed back."""
    with ProcessPoolExecutor(usable_cores(), get_context("fork")) as pool:
        work = partial(_decode, preprocessing)
        list(pool.map(work, items[: usable_cores()]))
        started = time.perf_counter()
        list(pool.map(work, items, chunksize=32))
        return time.perf_counter() - started


@torch.inference_mode()
def passes_seconds(
    passes: Passes, items: Sequence[Item], preprocessing: Preprocessing, batch_size: int
) -> float:
    """At the precisions that scoring uses, on a batch that is already on the device."""
    (batch,) = load_batches(items[:batch_size], preprocessing, batch_size)
    images = to_images(batch.pixels, passes.device)

    def run(times: int) -> float:
        started = time.perf_counter()
        for _ in range(times):
            passes.model(images)
            last = passes.view_model(images).logits
            last = passes.witness(images) if passes.witness else last
        last.cpu()
        return time.perf_counter() - started

    run(2)
    return run(TIMED_BATCHES) / TIMED_BATCHES / len(images) * len(items)
