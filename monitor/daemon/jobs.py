"""The daemon's timers: scans, windows by time, and delivery. They run beside scoring."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from alerts.delivery import Courier
from monitor.daemon.pipeline import Pipeline
from storage.database import StorageError

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
STRAGGLER_SECONDS = 1
"""A period's window closes this long after its end, so that its last files have been read."""


@contextmanager
def run_jobs(
    pipelines: Sequence[Pipeline], couriers: Sequence[Courier], stopping: Callable[[], bool]
) -> Iterator[None]:
    scheduler = BackgroundScheduler(
        timezone=UTC,
        executors={"default": ThreadPoolExecutor(2 * len(pipelines) + len(couriers))},
        # By default a job that is one second late is dropped.
        job_defaults={"misfire_grace_time": None, "coalesce": True},
    )

    def every(seconds: float, job: Callable[[], None], **timing: Any) -> None:
        scheduler.add_job(_logging_storage_errors, "interval", [job], seconds=seconds, **timing)

    for pipeline in pipelines:
        every(TICK_SECONDS, pipeline.source.maintain, next_run_time=datetime.now(UTC))
        if (window := pipeline.settings.window).by == "time":
            aligned = datetime.fromtimestamp(STRAGGLER_SECONDS, UTC)
            every(window.every, pipeline.intake.end_period, start_date=aligned)
    for courier in couriers:
        every(TICK_SECONDS, partial(_deliver, courier, stopping))
    scheduler.start()
    try:
        yield
    finally:
        for pipeline in pipelines:
            pipeline.source.interrupt()
        scheduler.shutdown()
        for pipeline in pipelines:
            pipeline.source.close()
        for courier in couriers:
            _logging_storage_errors(courier.deliver_next)


def _deliver(courier: Courier, stopping: Callable[[], bool]) -> None:
    while not stopping() and courier.deliver_next():
        pass


def _logging_storage_errors(job: Callable[[], object]) -> None:
    try:
        job()
    except StorageError as error:
        log.error("%s", error)
