"""Runs batches through the passes, several at once: one a core, or two on a GPU."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from monitor.common.allocator import reuse_freed_memory
from monitor.common.errors import MonitorError, Unavailable
from monitor.common.in_order import in_order
from monitor.imaging.preprocessing import Pixels
from monitor.imaging.seeding import Hashes, content_hashes
from monitor.inference.passes import Passes
from monitor.inference.runtime_choice import Plan
from monitor.inference.signals import Signals
from monitor.models.device import is_out_of_memory

log = logging.getLogger(__name__)

Thing = TypeVar("Thing")
Result = TypeVar("Result")
BATCHES_A_LANE = 3
"""Batches queued for each lane: enough to keep it busy while the caller sums up a window."""


class Lanes:
    """A pool of threads, called lanes, each of which runs the models on one batch at a time."""

    def __init__(self, plan: Plan) -> None:
        reuse_freed_memory()
        self.plan, self.batch_size, self.device = plan, plan.batch_size, plan.lanes[0].device
        self._process, self._own = os.getpid(), threading.local()
        self._pool = ThreadPoolExecutor(len(plan.lanes), thread_name_prefix="lane")
        if self.device.type == "cuda":
            # The weights were copied on the default stream, which the lanes do not wait for.
            torch.cuda.synchronize(self.device)
        everyone = threading.Barrier(len(plan.lanes))
        threads = torch.get_num_threads()

        def enter(passes: Passes) -> None:
            self._own.passes = passes
            # Read it first: torch resets a thread's count to the default on first use.
            torch.get_num_threads()
            torch.set_num_threads(threads if everyone.parties == 1 else 1)
            if self.device.type == "cuda":
                torch.cuda.set_stream(torch.cuda.Stream(self.device))
            everyone.wait()

        list(self._pool.map(enter, plan.lanes))
        # Restore the count: what the lanes set has also become the default for new threads.
        torch.set_num_threads(threads)

    def map(
        self, work: Callable[[Passes, Thing], Result], things: Iterable[Thing]
    ) -> Iterator[Result]:
        """Run `work` on each thing in the lanes, and yield the results in order."""
        if os.getpid() != self._process:
            raise MonitorError("a loaded bundle does not survive a fork; load it in each process")
        ahead = BATCHES_A_LANE * len(self.plan.lanes)
        return in_order(
            self._pool, lambda one: work(self._own.passes, one), things, lambda _: ahead
        )

    def signals(self, passes: Passes, pixels: Pixels, hashes: Hashes | None = None) -> Signals:
        """Run `passes` on `pixels`, as work for `map`. Batches are halved until they fit memory."""
        hashes = content_hashes(pixels) if hashes is None else hashes
        parts, done = [], 0
        while done < len(pixels):
            rows = slice(done, min(done + self.batch_size, len(pixels)))
            try:
                parts.append(passes(pixels[rows], hashes[rows]))
                done = rows.stop
            except (RuntimeError, MemoryError, MonitorError) as error:
                if not is_out_of_memory(error):
                    raise
                if rows.stop - done == 1:
                    raise Unavailable(f"{self.device} has no memory for even one image") from None
                self.batch_size = min(self.batch_size, (rows.stop - done) // 2)
                log.warning(
                    "%s is out of memory; batches are now of %d", self.device, self.batch_size
                )
        return parts[0] if len(parts) == 1 else Signals.join(parts)
