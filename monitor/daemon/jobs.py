"""The daemon's timers, each on a thread of its own.

Not APScheduler's, which follow the wall clock: setting that back would stop alerts and scans.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from monitor.sources.live.base import Source
from monitor.sources.live.subfolders import Subfolders
from storage.database import ClaimLost, StorageError

log = logging.getLogger(__name__)

TICK_SECONDS, RETRY_SECONDS = 0.5, 2


class Job:
    def __init__(
        self, name: str, seconds: float, work: Callable[[], object], patience: float = math.inf
    ) -> None:
        """It runs every `seconds`, and counts as hung once a run has taken `patience`."""
        self.name = name
        self.fatal: ClaimLost | None = None
        self._seconds, self._work, self._patience = seconds, work, patience
        self._failure: str | None = None
        self._hung_at = math.inf

    @property
    def problem(self) -> str | None:
        if time.monotonic() > self._hung_at:
            return f"{self.name} has hung for over {self._patience:g} s"
        return self._failure

    def repeat(self, stop: threading.Event) -> None:
        rest = 0.0
        while not stop.wait(rest):
            started = time.monotonic()
            self._hung_at = started + self._patience
            self._failure = self._attempt()
            self._hung_at = math.inf
            rest = RETRY_SECONDS if self._failure else started + self._seconds - time.monotonic()

    def _attempt(self) -> str | None:
        try:
            self._work()
        except Exception as error:  # Whatever it is, the daemon must not look healthy.
            if isinstance(error, ClaimLost):
                self.fatal = error
            expected = isinstance(error, StorageError)
            failure = str(error) if expected else f"{self.name} failed: {type(error).__name__}"
            if failure != self._failure:
                log.error("%s", failure, exc_info=not expected)
            return failure
        return None


def maintenance_of(source: Source | Subfolders) -> Job:
    return Job(str(source), TICK_SECONDS, partial(_maintain, source))


@contextmanager
def run_jobs(jobs: Sequence[Job], sources: Sequence[Source | Subfolders]) -> Iterator[None]:
    """The sources are closed once the jobs have ended."""
    stop = threading.Event()
    threads = [
        threading.Thread(target=job.repeat, args=[stop], name=job.name, daemon=True) for job in jobs
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for source in sources:
            source.interrupt()
        for thread in threads:
            thread.join()
        for source in sources:
            try:
                source.close()
            except StorageError as error:
                log.error("%s", error)


def _maintain(source: Source | Subfolders) -> None:
    try:
        source.maintain()
    except StorageError:
        raise
    except Exception as error:  # Whatever it is, the source must not look healthy.
        if source.problem != (problem := f"{source} failed: {type(error).__name__}"):
            log.exception("%s", problem)
        source.problem = problem
