"""Sends the forward passes to Dask workers. Windows and estimates stay in this process."""

import logging
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice

from distributed import Future

from monitor.bundle.folder import MANIFEST, PART_NAME
from monitor.cluster.connection import Connection
from monitor.cluster.worker import Answer, Job
from monitor.common.errors import MonitorError, Unavailable, explained
from monitor.config.settings import ModelSettings, Settings
from monitor.imaging.loading import Reading
from monitor.sources.item import BrokenItem, Item, SentItem, UnreadableImage, fingerprint
from monitor.windows.window import Measured

log = logging.getLogger(__name__)

TASK_SECONDS, TASK_BYTES, TASKS_A_WORKER = 1, 32 * 2**20, 3
MAX_MISREADS = 3
"""After this many tasks in a row whose files a worker could not see, all are sent as bytes."""


@dataclass
class _Task:
    items: list[Item]
    as_bytes: bool
    future: "Future[Answer]"


class ClusterMeasurer:
    """Measures images on Dask workers, in tasks of about a second each."""

    def __init__(
        self, settings: Settings, model: ModelSettings, bundle_id: str, patience: float
    ) -> None:
        paths = (
            p for p in model.bundle.iterdir() if p.name == MANIFEST or PART_NAME.fullmatch(p.name)
        )
        files = {path.name: path.read_bytes() for path in paths}
        ours = version("autoeval-monitor")
        job = Job(
            bundle_id,
            files,
            model.code,
            settings.device,
            settings.precision,
            model.estimator,
            settings.thumbnails > 0,
            ours,
        )
        self._cluster = Connection(str(settings.scheduler), job, patience)
        self._worker_batch, self._batches_a_task = 0, 1
        self._misreads = 0
        self._address, self.device = str(settings.scheduler), "cluster"
        self.batch_size = 1
        """It is learnt from the workers' first answer."""

    def __str__(self) -> str:
        return self._address

    def close(self) -> None:
        self._cluster.close()

    def measure(self, items: Iterable[Item]) -> Iterator[Measured]:
        if not self._worker_batch:
            self._worker_batch = self._answer(self._submit([])).batch_size
        workers, batch = self._cluster.workers, self._worker_batch
        # The daemon hands over at least a batch in each turn, and every worker should get work.
        self.batch_size = workers * batch
        share = math.ceil(len(items) / self.batch_size) if isinstance(items, Sized) else math.inf
        rest, ahead = iter(items), deque[_Task]()
        while True:
            while len(ahead) < TASKS_A_WORKER * self._cluster.workers and (
                part := self._next_part(rest, int(min(self._batches_a_task, share)))
            ):
                ahead.append(self._submit(part))
            if not ahead:
                return
            task = ahead.popleft()
            answer = self._answer(task)
            rate = len(task.items) / batch / answer.seconds
            self._batches_a_task = max(1, min(round(rate * TASK_SECONDS), 2 * self._batches_a_task))
            yield from answer.images

    def _next_part(self, items: Iterator[Item], batches: int) -> list[Item]:
        """Takes whole batches, so that images are batched exactly as they are in one process."""
        part: list[Item] = []
        size = 0
        while batches and size < TASK_BYTES and (batch := list(islice(items, self._worker_batch))):
            part, batches = part + batch, batches - 1
            size += sum(item.size for item in batch if self._sends_bytes or item.transient)
        return part

    @property
    def _sends_bytes(self) -> bool:
        return self._misreads >= MAX_MISREADS

    def _submit(self, items: list[Item], *, as_bytes: bool = False) -> _Task:
        as_bytes |= self._sends_bytes or all(item.transient for item in items)
        sent = list(map(_with_bytes, items)) if as_bytes else items
        return _Task(items, as_bytes, self._cluster.submit(sent))

    def _answer(self, task: _Task) -> Answer:
        try:
            with explained("scoring failed on a Dask worker"):
                answer = self._cluster.result(task.future)
        except MonitorError as error:
            # The worker may lack credentials or a decoder that this machine has.
            if task.as_bytes or isinstance(error, Unavailable):
                raise
            return self._again_as_bytes(task)
        if answer is None:
            return self._answer(self._submit(task.items, as_bytes=task.as_bytes))
        for image, item in zip(answer.images, task.items, strict=True):
            image.reading.item = item
        if not task.as_bytes:
            first, *others = (image.reading for image in answer.images)
            if not all(map(_reads_alike, [first, *(each for each in others if not each.digest)])):
                return self._again_as_bytes(task)
            if not self._sends_bytes:
                self._misreads = 0
        return answer

    def _again_as_bytes(self, task: _Task) -> Answer:
        self._misreads += 1
        if self._misreads == MAX_MISREADS:
            log.warning("The workers cannot read these images themselves, so they are sent them")
        return self._answer(self._submit(task.items, as_bytes=True))


def _with_bytes(item: Item) -> Item:
    try:
        data = item.read()
    except UnreadableImage as error:
        return BrokenItem("", 0, reason=str(error))
    return SentItem("", 0, size=len(data), data=data)


def _reads_alike(reading: Reading) -> bool:
    """Whether a worker read the bytes that we do. It may have another file under that path."""
    try:
        return fingerprint(reading.item.read()) == reading.digest
    except UnreadableImage:
        return True
