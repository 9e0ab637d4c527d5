"""What runs on a Dask worker. `receive` runs on its event loop, so torch is imported late."""

import os
import pickle
import tempfile
import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from distributed import get_worker
from filelock import BaseFileLock, FileLock, Timeout

from monitor.common.errors import MonitorError
from monitor.config.settings import Precision
from monitor.sources.item import Item

if TYPE_CHECKING:
    from monitor.windows.scorer import Scorer
    from monitor.windows.window import Measured

MAX_BUNDLES = 16


@dataclass(frozen=True)
class Job:
    """The bundle and settings that a worker needs. It may share no disk with the daemon."""

    bundle_id: str
    files: dict[str, bytes]
    code: str | None
    device: str
    precision: Precision
    estimator: str | None
    thumbnails: bool
    version: str

    @property
    def name(self) -> str:
        return repr(
            (
                self.bundle_id,
                self.code,
                self.device,
                self.precision,
                self.estimator,
                self.thumbnails,
            )
        )


@dataclass(frozen=True)
class Answer:
    """What a worker returns for one task: the measured images, and how long they took."""

    images: list["Measured"]
    batch_size: int
    seconds: float


class Unbriefed(Exception):
    """The worker at this address joined late, or has forgotten the job."""


_jobs: OrderedDict[str, "Job | Scorer"] = OrderedDict()
# A model's hooks are not safe in two threads. Torch uses the worker's threads instead.
_scoring = threading.Lock()


def receive(job: Job) -> None:
    if (ours := version("autoeval-monitor")) != job.version:
        raise MonitorError(f"it has monitor {ours}, and this is {job.version}")
    _jobs.setdefault(job.name, job)
    while len(_jobs) > MAX_BUNDLES:
        _jobs.popitem(last=False)


def measure(name: str, packed: bytes) -> Answer:
    items: list[Item] = pickle.loads(packed)
    with _scoring:
        if (scorer := _jobs.get(name)) is None:
            raise Unbriefed(get_worker().address)
        if isinstance(scorer, Job):
            scorer = _jobs[name] = _load(scorer)
        _jobs.move_to_end(name)
        started = time.monotonic()
        images = list(scorer.measure(items))
    placeholder = Item("", 0)
    for image in images:
        # The coordinator has its own items, and these may hold bytes.
        image.reading.item = placeholder
    return Answer(images, scorer.batch_size, time.monotonic() - started)


def _load(job: Job) -> "Scorer":
    import torch

    from monitor.bundle.bundle import load_bundle
    from monitor.models.device import cuda_fault
    from monitor.windows.scorer import Scorer

    with tempfile.TemporaryDirectory() as folder:
        for name, data in job.files.items():
            Path(folder, name).write_bytes(data)
        bundle = load_bundle(Path(folder), job.code)
    torch.set_num_threads(get_worker().state.nthreads)
    device = job.device
    if device in ("auto", "cuda") and torch.cuda.is_available():
        cards = range(torch.cuda.device_count())
        names = tuple(str(torch.cuda.get_device_properties(card).uuid) for card in cards)
        card = f"cuda:{_own_gpu(names)[0]}"
        # `auto` stays, to pass over a card that cannot be used and to say why.
        if device == "cuda" or not cuda_fault(card):
            device = card
    return Scorer(bundle, device, job.estimator, precision=job.precision, thumbnails=job.thumbnails)


def claim_gpu(names: Sequence[str], folder: Path) -> tuple[int, BaseFileLock]:
    """Picks the GPU with the fewest workers on it. It is held until the lock is released."""
    for seat in count():
        for index, name in enumerate(names):
            lock = FileLock(
                folder / f"monitor-{os.getuid()}-{name}-{seat}", timeout=0, thread_local=False
            )
            try:
                lock.acquire()
            except Timeout:
                continue
            return index, lock
    raise AssertionError


@cache
def _own_gpu(names: tuple[str, ...]) -> tuple[int, BaseFileLock]:
    return claim_gpu(names, Path(tempfile.gettempdir()))
