"""Everything that runs under one set of settings. A reload makes a new one."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sqlalchemy import Connection, select

from alerts.channels.base import Channel
from alerts.channels.log import LogChannel
from alerts.delivery import Courier
from monitor.cluster.open_scorer import open_scorer
from monitor.common.errors import Unavailable
from monitor.config.alert_channels import open_channels
from monitor.config.settings import Settings
from monitor.daemon.jobs import TICK_SECONDS, Job, maintenance_of, run_jobs
from monitor.daemon.outbox import Outbox
from monitor.daemon.pipeline import Shared
from monitor.daemon.pruning import Pruner
from monitor.daemon.streams import Streams
from monitor.windows.scorer import Scorer
from storage import bundles, labels
from storage.database import Database, StorageError
from storage.records import LabelResult

log = logging.getLogger(__name__)

CLUSTER_PATIENCE_SECONDS = 10
DRAIN_SECONDS = 10
LABEL_SECONDS, PROBE_SECONDS = 2, 2
HUNG_SECONDS = 60


@dataclass(frozen=True)
class Prepared:
    """The bundles, channels and database of one set of settings, loaded and not yet running.

    A reload prepares these first, so that a failure leaves the old streams running.
    """

    settings: Settings
    scorers: Mapping[str, Scorer]
    channels: Sequence[Channel]
    database: Database


@contextmanager
def prepare(settings: Settings) -> Iterator[Prepared]:
    channels = [LogChannel(), *open_channels(settings)]
    with ExitStack() as stack:
        scorers = {
            name: stack.enter_context(open_scorer(settings, model, CLUSTER_PATIENCE_SECONDS))
            for name, model in settings.models.items()
        }
        yield Prepared(settings, scorers, channels, stack.enter_context(Database(settings.db)))


class Runtime:
    """The running streams, couriers and periodic jobs of one set of settings."""

    def __init__(
        self, prepared: Prepared, page_url: str, estimated_at: dict[tuple[str, str], float]
    ) -> None:
        """Starts the streams and the jobs."""
        self.prepared = prepared
        self.label_results: Mapping[int, LabelResult] = {}
        self._closing = False
        settings, database, channels = prepared.settings, prepared.database, prepared.channels
        outbox = Outbox([each.name for each in channels], page_url, self._count_pending)
        with ExitStack() as stack:
            shared = Shared(database, outbox, settings.thumbnails, estimated_at)
            self.streams = Streams(shared, prepared.scorers)
            stack.enter_context(self.streams).open(settings)
            for name, scorer in prepared.scorers.items():
                log.info("%s: scoring on %s", name, scorer)
                with database.writing() as connection:
                    bundles.save(connection, scorer.facts)
            self.couriers = [Courier(database, self.streams.ids, each) for each in channels]
            with database.writing() as connection:
                self._count_pending(connection)
            stack.callback(self._drain)
            stack.callback(self._finish)
            self._jobs = list(self._make_jobs())
            self._schedule = stack.enter_context(run_jobs(self._jobs, self.streams.maintained))
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._closing = True
        self._stack.close()

    @property
    def problems(self) -> list[str | None]:
        of_jobs = (job.problem for job in self._jobs)
        return [*self.streams.problems, *of_jobs, *(each.problem for each in self.couriers)]

    def supervise(self) -> None:
        """Keeps the jobs on time, and raises if one has lost a claim. The main loop calls it."""
        self._schedule.follow_the_clock()
        for job in self._jobs:
            if job.fatal:
                raise job.fatal

    def _make_jobs(self) -> Iterator[Job]:
        database, settings = self.prepared.database, self.prepared.settings
        yield from map(maintenance_of, self.streams.maintained)
        for courier in self.couriers:
            name = f"delivery to {courier.channel.name}"
            yield Job(name, TICK_SECONDS, partial(self._deliver, courier), HUNG_SECONDS)
        yield Job("reading labels", LABEL_SECONDS, self._read_labels)
        pruner = Pruner(database, self.streams.ids, settings.retention, lambda: self._closing)
        yield Job("pruning", pruner.seconds, pruner.run)
        # With no images coming, nothing else would notice that these are gone.
        yield Job(f"database {database.name}", PROBE_SECONDS, self._probe_database, HUNG_SECONDS)
        streams = (each for model in settings.models.values() for each in model.streams.values())
        for root in {each.watch for each in streams if each.watch}:
            yield Job(f"the folder {root}", PROBE_SECONDS, partial(_probe, root), HUNG_SECONDS)

    def _probe_database(self) -> None:
        with self.prepared.database.writing() as connection:
            connection.execute(select(1))

    def _count_pending(self, connection: Connection) -> None:
        for courier in self.couriers:
            courier.count(connection)

    def _deliver(self, courier: Courier) -> None:
        while not self._closing and courier.deliver_next():
            pass
        courier.remind()

    def _read_labels(self) -> None:
        with self.prepared.database.reading() as connection:
            self.label_results = labels.results(connection)

    def _finish(self) -> None:
        try:
            for pipeline in self.streams.pipelines:
                pipeline.finish()
        except (StorageError, Unavailable) as error:
            log.error("%s", error)

    def _drain(self) -> None:
        try:
            with ThreadPoolExecutor(len(self.couriers)) as pool:
                list(pool.map(lambda courier: courier.drain(DRAIN_SECONDS), self.couriers))
        except StorageError as error:
            log.error("%s", error)
        for courier in self.couriers:
            if courier.pending:
                log.warning("%s: %d left for the next start", courier.channel.name, courier.pending)


def _probe(folder: Path) -> None:
    """Hangs if the folder's network mount does. Errors are left to its source to report."""
    with suppress(OSError):
        os.stat(folder)
