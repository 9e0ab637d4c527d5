"""The daemon's periodic work, which APScheduler runs: scans, deliveries, pruning and probes.

APScheduler follows the wall clock, so a job only looks at what is due. The deadlines themselves
(`no_data`, window timeouts, delivery retries) are kept on the monotonic clock by their owners.
"""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.interval import IntervalTrigger

from monitor.daemon.clock import ClockWatch
from monitor.sources.live.base import Source
from monitor.sources.live.subfolders import Subfolders
from storage.database import ClaimLost, StorageError

log = logging.getLogger(__name__)

TICK_SECONDS, RETRY_SECONDS = 0.5, 2


class Job:
    """One piece of periodic work, and whether it has failed or hung."""

    def __init__(
        self, name: str, seconds: float, work: Callable[[], object], patience: float = math.inf
    ) -> None:
        """It runs every `seconds`, and counts as hung once a run has taken `patience`."""
        self.name, self.seconds = name, seconds
        self.fatal: ClaimLost | None = None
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


class Schedule:
    """Runs jobs in the background, each at once and then at its own interval."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._clock = ClockWatch()
        # A job can block for long, as a camera's does, so there is a thread for each.
        self._threads = ThreadPoolExecutor(len(jobs), {"thread_name_prefix": "job"})
        self._scheduler = BackgroundScheduler(
            executors={"default": self._threads},
            # By default, a run that is a second late is dropped.
            job_defaults={"misfire_grace_time": None},
            timezone=UTC,
        )
        now = datetime.now(UTC)
        for number, job in enumerate(jobs):
            trigger, key = _FromNow(seconds=job.seconds, timezone=UTC), str(number)
            self._scheduler.add_job(self._run, trigger, (job, key), id=key, next_run_time=now)
        self._scheduler.start()

    def follow_the_clock(self) -> None:
        """Runs every job now if the clock has jumped. Set back, it would hold them all up."""
        if abs(self._clock.jump()) > TICK_SECONDS:
            for job in self._scheduler.get_jobs():
                job.modify(next_run_time=datetime.now(UTC))

    def stop(self) -> None:
        """Starts no more runs."""
        # Its own waiting holds a lock that a failed job needs, to set its retry.
        self._scheduler.shutdown(wait=False)

    def wait(self) -> None:
        """Waits for the runs that are under way."""
        self._threads.shutdown()

    def _run(self, job: Job, key: str) -> None:
        if not job.run():
            retry_at = datetime.now(UTC) + timedelta(seconds=RETRY_SECONDS)
            with suppress(JobLookupError):  # The schedule has been stopped.
                self._scheduler.modify_job(key, next_run_time=retry_at)


def maintenance_of(source: Source | Subfolders) -> Job:
    return Job(str(source), TICK_SECONDS, partial(_maintain, source))


@contextmanager
def run_jobs(jobs: Sequence[Job], sources: Sequence[Source | Subfolders]) -> Iterator[Schedule]:
    """Runs the jobs until the block ends, and then closes the sources that they maintained."""
    schedule = Schedule(jobs)
    try:
        yield schedule
    finally:
        schedule.stop()
        for source in sources:
            source.interrupt()
        schedule.wait()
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
