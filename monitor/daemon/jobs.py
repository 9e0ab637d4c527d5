"""The daemon's timers. They run beside scoring, each on a thread of its own."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from monitor.sources.base import Source
from monitor.sources.subfolders import Subfolders
from storage.database import StorageError

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5


@contextmanager
def run_jobs(
    sources: Sequence[Source | Subfolders], others: Sequence[tuple[float, Callable[[], None]]]
) -> Iterator[None]:
    """`others` come with the seconds between their runs."""
    jobs = [*((TICK_SECONDS, partial(_maintain, source)) for source in sources), *others]
    scheduler = BackgroundScheduler(
        timezone=UTC,
        executors={"default": ThreadPoolExecutor(len(jobs))},
        # By default a job that is one second late is dropped.
        job_defaults={"misfire_grace_time": None, "coalesce": True},
    )
    for seconds, job in jobs:
        timing = {"seconds": seconds, "next_run_time": datetime.now(UTC)}
        scheduler.add_job(_logging_storage_errors, "interval", [job], **timing)
    scheduler.start()
    try:
        yield
    finally:
        for source in sources:
            source.interrupt()
        scheduler.shutdown()
        for source in sources:
            _logging_storage_errors(source.close)


def _maintain(source: Source | Subfolders) -> None:
    try:
        source.maintain()
    except StorageError:
        raise
    except Exception as error:  # Whatever it is, the source must not look healthy.
        if source.problem != (problem := f"{source} failed: {type(error).__name__}"):
            log.exception("%s", problem)
        source.problem = problem


def _logging_storage_errors(job: Callable[[], object]) -> None:
    try:
        job()
    except StorageError as error:
        log.error("%s", error)
