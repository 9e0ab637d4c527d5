"""Batches through the passes. On a GPU several go at once, so that it does not wait for the CPU."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import cycle

import torch
from threadpoolctl import ThreadpoolController

from monitor.imaging.loading import Batch
from monitor.scoring.passes import Passes
from monitor.scoring.signals import Signals

GPU_LANES = 2
Passed = tuple[Batch, Signals | None]


class Lanes:
    def __init__(self, make: Callable[[], Passes]) -> None:
        """Each lane has its own copy of the model, since a user's may keep state as it runs."""
        self.passes = make()
        device = self.passes.device
        self._lanes: list[tuple[Passes, torch.cuda.Stream]] = []
        if device.type == "cuda":
            copies = [self.passes, *(make() for _ in range(GPU_LANES - 1))]
            self._lanes = [(each, torch.cuda.Stream(device)) for each in copies]
            # The weights were copied on the default stream, which the lanes do not wait for.
            torch.cuda.synchronize(device)

    def __call__(self, batches: Iterable[Batch]) -> Iterator[Passed]:
        """In order."""
        if not self._lanes:
            yield from (_run(self.passes, batch) for batch in batches)
            return
        ahead: deque[Future[Passed]] = deque()
        with ThreadPoolExecutor(len(self._lanes), thread_name_prefix="lane") as pool:
            for batch, lane in zip(batches, cycle(self._lanes)):
                # The oldest is the one that had this lane.
                done = [ahead.popleft().result()] if len(ahead) == len(self._lanes) else []
                ahead.append(pool.submit(_run_on, *lane, batch))
                yield from done
            yield from (each.result() for each in ahead)

    @contextmanager
    def leaving_cores_free(self) -> Iterator[None]:
        """With a GPU the cores are busy decoding, and small sums would wait for a turn on each."""
        if not self._lanes:
            yield
            return
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with _thread_pools().limit(limits=1, user_api="blas"):
                yield
        finally:
            torch.set_num_threads(threads)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _run(passes: Passes, batch: Batch) -> Passed:
    return batch, passes(batch.pixels) if len(batch.pixels) else None


def _run_on(passes: Passes, stream: torch.cuda.Stream, batch: Batch) -> Passed:
    with torch.cuda.stream(stream):
        return _run(passes, batch)
