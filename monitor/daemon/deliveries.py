"""The daemon's couriers, one for each channel, and the jobs that run them."""

import logging
from collections.abc import Collection, Sequence
from concurrent.futures import wait
from functools import partial

from sqlalchemy import Connection

from alerts.channels.base import Channel
from alerts.delivery import Courier
from monitor.common.background import in_background
from monitor.daemon.jobs import HUNG_SECONDS, TICK_SECONDS, Job, Schedule
from storage.alerting import count_pending
from storage.database import Database

log = logging.getLogger(__name__)

DRAIN_SECONDS = 10


class Deliveries:
    """Keeps a courier running for each channel, while the channels change."""

    def __init__(self, database: Database, stream_ids: Collection[int], schedule: Schedule) -> None:
        self._database, self._stream_ids, self._schedule = database, stream_ids, schedule
        self.couriers: dict[str, Courier] = {}
        self._jobs: dict[str, Job] = {}
        self.paused = True
        """Until all streams are open, a later message could overtake one of another stream."""

    def use(self, channels: Sequence[Channel]) -> None:
        """A channel that keeps its name keeps its job, so that two couriers never send at once."""
        old = self.couriers
        self.couriers = {x.name: Courier(self._database, self._stream_ids, x) for x in channels}
        for name in old.keys() - self.couriers.keys():
            self._schedule.remove(self._jobs.pop(name))
            if old[name].pending:
                log.warning("%s was removed, with %d messages unsent", name, old[name].pending)
        for name in self.couriers.keys() - old.keys():
            work = partial(self._deliver, name)
            self._jobs[name] = Job(f"delivery to {name}", TICK_SECONDS, work, HUNG_SECONDS)
            self._schedule.add(self._jobs[name])

    def count(self, connection: Connection) -> None:
        for courier in self.couriers.values():
            courier.count(connection)

    def has_pending(self) -> bool:
        with self._database.reading() as connection:
            return any(count_pending(connection, self._stream_ids, name) for name in self.couriers)

    def drain(self) -> None:
        """Delivers what waits, for a stop."""
        drains = [in_background(self._drain, name) for name in self.couriers]
        for error in filter(None, (x.exception() for x in wait(drains, 2 * DRAIN_SECONDS).done)):
            log.error("%s", error)
        for name, courier in self.couriers.items():
            if courier.pending:
                log.warning("%s: %d left for the next start", name, courier.pending)

    def _drain(self, name: str) -> None:
        with self._jobs[name].running:
            self.couriers[name].drain(DRAIN_SECONDS)

    def _deliver(self, name: str) -> None:
        while not self.paused and (courier := self.couriers.get(name)):
            if not courier.deliver_next():
                courier.remind()
                return
