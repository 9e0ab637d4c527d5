"""Deletes old rows, in small transactions with rests between, so that scoring can write too."""

import logging
import time
from collections.abc import Callable, Collection
from functools import partial

from sqlalchemy import Connection

from monitor.config.settings import RetentionSettings
from monitor.daemon.clock import ClockWatch
from storage import history, ledger, retention, tables
from storage.database import Database

log = logging.getLogger(__name__)

LEDGER_ROWS, REST_SECONDS = 20_000, 0.2
PRUNE_SECONDS, DAY = 600, 86400

Step = Callable[[Connection], int]


class Pruner:
    """Deletes the per-image rows and thumbnails that are past their retention.

    A clock that is set wrongly makes everything look old, so a large jump pauses it for a day.
    """

    def __init__(
        self,
        database: Database,
        own_ids: Collection[int],
        settings: RetentionSettings,
        stopping: Callable[[], bool],
    ) -> None:
        self.seconds = min(filter(None, (PRUNE_SECONDS, settings.images, settings.thumbnails)))
        self._database, self._own_ids = database, own_ids
        self._ages = {tables.images: settings.images, tables.thumbnails: settings.thumbnails}
        self._stopping = stopping
        self._resume_at = time.monotonic()
        self._clock = ClockWatch()

    def run(self) -> None:
        now = time.time()
        if abs(jump := self._clock.jump()) > DAY:
            log.warning("The clock jumped by %+.0f days; nothing is pruned for a day", jump / DAY)
            self._resume_at = time.monotonic() + DAY
        if time.monotonic() >= self._resume_at:
            for step in self._steps(now):
                self._exhaust(step)

    def _steps(self, now: float) -> list[Step]:
        """Covers only our streams and their backfills: another daemon may keep its for longer."""
        with self._database.reading() as connection:
            streams = history.list_streams(connection)
        ids = set(self._own_ids)
        own = {(each.model, each.stream) for each in streams if each.id in ids}
        steps: list[Step] = [partial(ledger.forget, now=now, most=LEDGER_ROWS)]
        return steps + [
            partial(retention.prune, stream=stream, table=table, before=now - age)
            for stream in streams
            for table, age in self._ages.items()
            if age and (stream.model, stream.stream) in own
        ]

    def _exhaust(self, step: Step) -> None:
        while not self._stopping():
            with self._database.writing() as connection:
                if not step(connection):
                    return
            time.sleep(REST_SECONDS)
