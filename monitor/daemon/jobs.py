"""The daemon's timers: sources, delivery and pruning. They run beside scoring."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from alerts.delivery import Courier
from monitor.sources.base import Source
from monitor.sources.subfolders import Subfolders
from storage import ledger
from storage.database import Database, StorageError

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
PRUNE_SECONDS, PRUNE_ROWS = 600, 20_000


@contextmanager
def run_jobs(
    database: Database,
    sources: Sequence[Source | Subfolders],
    couriers: Sequence[Courier],
    stopping: Callable[[], bool],
) -> Iterator[None]:
    scheduler = BackgroundScheduler(
        timezone=UTC,
        executors={"default": ThreadPoolExecutor(len(sources) + len(couriers) + 1)},
        # By default a job that is one second late is dropped.
        job_defaults={"misfire_grace_time": None, "coalesce": True},
    )

    def every(seconds: float, job: Callable[[], None]) -> None:
        timing = {"seconds": seconds, "next_run_time": datetime.now(UTC)}
        scheduler.add_job(_logging_storage_errors, "interval", [job], **timing)

    for source in sources:
        every(TICK_SECONDS, source.maintain)
    for courier in couriers:
        every(TICK_SECONDS, partial(_deliver, courier, stopping))
    every(PRUNE_SECONDS, partial(_prune, database, stopping))
    scheduler.start()
    try:
        yield
    finally:
        for source in sources:
            source.interrupt()
        scheduler.shutdown()
        for source in sources:
            _logging_storage_errors(source.close)


def _prune(database: Database, stopping: Callable[[], bool]) -> None:
    """In small transactions, with rests between, so that scoring can write too."""
    while not stopping():
        with database.writing() as connection:
            if not ledger.forget(connection, time.time(), PRUNE_ROWS):
                return
        time.sleep(TICK_SECONDS)


def _deliver(courier: Courier, stopping: Callable[[], bool]) -> None:
    while not stopping() and courier.deliver_next():
        pass


def _logging_storage_errors(job: Callable[[], object]) -> None:
    try:
        job()
    except StorageError as error:
        log.error("%s", error)
