"""Everything that runs under one set of settings. A reload makes a new one."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Connection

from alerts.channels.base import Channel
from alerts.channels.log import LogChannel
from alerts.delivery import Courier
from monitor.channels import open_channels
from monitor.cluster.choice import open_scorer
from monitor.daemon.alerting import Outbox
from monitor.daemon.jobs import TICK_SECONDS, run_jobs
from monitor.daemon.pipeline import Shared
from monitor.daemon.pruning import prune
from monitor.daemon.streams import Streams
from monitor.errors import Unavailable
from monitor.scorer import Scorer
from monitor.settings import Settings
from storage import bundles, labels
from storage.database import Database, StorageError
from storage.records import LabelResult

log = logging.getLogger(__name__)

CLUSTER_PATIENCE_SECONDS = 10
DRAIN_SECONDS = 10
LABEL_SECONDS, PRUNE_SECONDS = 2, 600


@dataclass(frozen=True)
class Prepared:
    """What can be loaded, and so can fail, while the streams of older settings still stand."""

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
    def __init__(
        self, prepared: Prepared, page_url: str, estimated_at: dict[tuple[str, str], float]
    ) -> None:
        """Starts the streams and the timers."""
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
                log.info("%s: scoring on %s", name, settings.scheduler or scorer.device)
                with database.writing() as connection:
                    bundles.save(connection, scorer.facts)
            self.couriers = [Courier(database, self.streams.ids, each) for each in channels]
            with database.writing() as connection:
                self._count_pending(connection)
            stack.callback(self._drain)
            stack.callback(self._finish)
            stack.enter_context(run_jobs(self.streams.maintained, self._jobs()))
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._closing = True
        self._stack.close()

    def _jobs(self) -> list[tuple[float, Callable[[], None]]]:
        database, retention = self.prepared.database, self.prepared.settings.retention
        pruning = partial(prune, database, self.streams.ids, retention, lambda: self._closing)
        return [
            *((TICK_SECONDS, partial(self._deliver, courier)) for courier in self.couriers),
            (LABEL_SECONDS, self._read_labels),
            (PRUNE_SECONDS, pruning),
        ]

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
