"""The daemon's periodic work, which APScheduler runs: scans, deliveries, pruning and probes.

APScheduler follows the wall clock, so a job only looks at what is due. The deadlines themselves
(`no_data`, window timeouts, delivery retries) are kept on the monotonic clock by their owners.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from apscheduler.executors.pool import BasePoolExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.interval import IntervalTrigger

from monitor.common.background import Background
from monitor.daemon.clock import ClockWatch
from storage.database import ClaimLost, StorageError

log = logging.getLogger(__name__)

TICK_SECONDS, RETRY_SECONDS, HUNG_SECONDS = 0.5, 2, 60


class Job:
    """One piece of periodic work, and whether it has failed or hung."""

    def __init__(
        self, name: str, seconds: float, work: Callable[[], object], patience: float = math.inf
    ) -> None:
        """It runs every `seconds`, and counts as hung once a run has taken `patience`."""
        self.name, self.seconds = name, seconds
        self.fatal: ClaimLost | None = None
        self.running = threading.Lock()
        self._work, self._patience = work, patience
        self._failure: str | None = None
        self._hung_at = math.inf

    @property
    def problem(self) -> str | None:
        if time.monotonic() > self._hung_at:
            return f"{self.name} has hung for over {self._patience:g} s"
        return self._failure

    def run(self) -> bool:
        """Does the work once, and returns whether that succeeded."""
        self._hung_at = time.monotonic() + self._patience
        with self.running:
            self._failure = self._attempt()
        self._hung_at = math.inf
        return not self._failure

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


class _FromNow(IntervalTrigger):  # type: ignore[misc]
    """An interval trigger that skips the runs it has missed.

    APScheduler's own lists every one of them, which takes minutes if the clock is set a year on.
    """

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime:
        return now + timedelta(seconds=self.interval_length)


class _Threads(BasePoolExecutor):  # type: ignore[misc]
    """APScheduler's own pool would hold up the exit for a job that hangs."""

    def __init__(self) -> None:
        super().__init__(Background())


class Schedule:
    """Runs jobs in the background, each at its own interval."""

    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self._clock = ClockWatch()
        self._scheduler = BackgroundScheduler(
            executors={"default": _Threads()},
            # By default, a run that is a second late is dropped.
            job_defaults={"misfire_grace_time": None},
            timezone=UTC,
        )
        self._scheduler.start()

    def add(self, job: Job, after: float = 0) -> None:
        self.jobs = [*self.jobs, job]
        trigger = _FromNow(seconds=job.seconds, timezone=UTC)
        first = datetime.now(UTC) + timedelta(seconds=after)
        self._scheduler.add_job(self._run, trigger, (job,), id=str(id(job)), next_run_time=first)

    def remove(self, job: Job) -> None:
        """A run that is under way is left to end by itself."""
        self.jobs = [each for each in self.jobs if each is not job]
        self._scheduler.remove_job(str(id(job)))

    def follow_the_clock(self) -> None:
        """Runs every job now if the clock has jumped. Set back, it would hold them all up."""
        if abs(self._clock.jump()) > TICK_SECONDS:
            for job in self._scheduler.get_jobs():
                job.modify(next_run_time=datetime.now(UTC))

    def stop(self) -> None:
        """Starts no more runs, and waits for none."""
        self._scheduler.shutdown(wait=False)

    def _run(self, job: Job) -> None:
        if not job.run():
            retry_at = datetime.now(UTC) + timedelta(seconds=RETRY_SECONDS)
            with suppress(JobLookupError):  # It has been removed, or the schedule stopped.
                self._scheduler.modify_job(str(id(job)), next_run_time=retry_at)
