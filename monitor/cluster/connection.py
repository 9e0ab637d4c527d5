"""Submits tasks to a Dask scheduler, and raises `Unavailable` while it cannot run them."""

import logging
import pickle
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress

from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError

from monitor.cluster import worker
from monitor.common.errors import MonitorError, Unavailable
from monitor.sources.item import Item

log = logging.getLogger(__name__)

CONNECT_SECONDS, POLL_SECONDS = 10, 1


class Connection:
    """A connection to a Dask scheduler. It sends each worker the bundle before any task."""

    def __init__(self, address: str, job: worker.Job, patience: float) -> None:
        self._address, self._job, self._patience = address, job, patience
        self._client: Client | None = None
        self._briefed: set[str] = set()
        self._unfit: dict[str, str] = {}
        """Workers that cannot do the job, and why."""
        self._checked_at, self._staffed_at = -float("inf"), time.monotonic()

    @property
    def workers(self) -> int:
        return max(len(self._briefed), 1)

    def submit(self, items: Sequence[Item]) -> "Future[worker.Answer]":
        with self._connected() as client:
            self._brief(client)
            # Dask would search a list for tasks and take each dataclass in it apart, which is slow.
            packed = pickle.dumps(items)
            future: Future[worker.Answer] = client.submit(
                worker.measure,
                self._job.name,
                packed,
                pure=False,
                workers=list(self._briefed) if self._unfit else None,
                allow_other_workers=bool(self._unfit),
            )
            return future

    def result(self, future: "Future[worker.Answer]") -> worker.Answer | None:
        """Waits for the answer. Returns None if the task must be submitted again."""
        with self._connected() as client:
            while True:
                with suppress(TimeoutError):
                    error = future.exception(timeout=POLL_SECONDS)
                    if error is None:
                        answer: worker.Answer = future.result(timeout=CONNECT_SECONDS)
                        return answer
                    break
                self._brief(client)
        if isinstance(error, worker.Unbriefed):
            self._briefed.discard(error.args[0])
            self._checked_at = -float("inf")
            return None
        if isinstance(error, KilledWorker):
            raise Unavailable("Dask workers keep dying on one task; they may be short of memory")
        raise error

    def close(self) -> None:
        if client := self._client:
            self._client = None
            self._briefed.clear()
            with suppress(OSError):
                client.close(timeout=CONNECT_SECONDS)

    @contextmanager
    def _connected(self) -> Iterator[Client]:
        try:
            if self._client is None:
                try:
                    self._client = Client(
                        self._address, timeout=CONNECT_SECONDS, set_as_default=False
                    )
                except ValueError as error:
                    raise MonitorError(f"{self._address!r} is not like tcp://HOST:8786") from error
                self._checked_at, self._staffed_at = -float("inf"), time.monotonic()
            if self._client.status != "running":
                raise ClosedClientError
            yield self._client
        except (OSError, CancelledError, ClosedClientError) as error:
            self.close()
            raise Unavailable(f"cannot reach the Dask scheduler at {self._address}") from error

    def _brief(self, client: Client) -> None:
        if time.monotonic() - self._checked_at < POLL_SECONDS and self._briefed:
            return
        present = set(client.nthreads())
        self._unfit = {address: why for address, why in self._unfit.items() if address in present}
        if new := present - self._briefed - self._unfit.keys():
            replies = client.run(worker.receive, self._job, workers=list(new), on_error="return")
            for address, error in replies.items():
                # One that has just died cannot answer, and Dask will stop listing it.
                if error and not isinstance(error, OSError):
                    self._unfit[address] = f"the Dask worker at {address} cannot score: {error}"
                    log.warning("%s", self._unfit[address])
        self._briefed, self._checked_at = present - self._unfit.keys(), time.monotonic()
        if self._briefed:
            self._staffed_at = time.monotonic()
        elif self._unfit:
            raise Unavailable(next(iter(self._unfit.values())))
        elif time.monotonic() - self._staffed_at > self._patience:
            raise Unavailable(f"the Dask scheduler at {self._address} has no workers")
