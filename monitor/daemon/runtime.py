"""Everything that runs on one database. A reload changes only the parts whose settings did."""

import gc
import logging
from collections.abc import Mapping

from sqlalchemy import select

from monitor.config.settings import Settings
from monitor.daemon.deliveries import Deliveries
from monitor.daemon.jobs import HUNG_SECONDS, TICK_SECONDS, Job, Schedule
from monitor.daemon.outbox import Outbox
from monitor.daemon.pipeline import Shared
from monitor.daemon.preparing import LoadedModel, Prepared
from monitor.daemon.pruning import Pruner
from monitor.daemon.streams import Streams
from monitor.daemon.upkeep import Upkeep
from storage import labels
from storage.records import LabelResult

log = logging.getLogger(__name__)

LABEL_SECONDS, PROBE_SECONDS = 2, 2
FIRST_PRUNING_SECONDS = 5
"""Pruning covers the streams that are open, so it waits for them."""


class Runtime:
    """The running streams, couriers and periodic jobs.

    Nothing here waits for the database: `reconcile` does, and can be called again if it fails.
    """

    def __init__(self, prepared: Prepared, page_url: str) -> None:
        self.database = database = prepared.claims.database
        self._labels: Mapping[int, LabelResult] = {}
        self._closing = False
        self._schedule, self.upkeep = Schedule(), Upkeep()
        self._shared = Shared(database, Outbox([], page_url), 0)
        self.streams = Streams(self._shared, prepared.claims, self.upkeep)
        self.deliveries = Deliveries(database, self.streams.ids, self._schedule)
        self._models: set[LoadedModel] = set()
        self._pruning: Job | None = None
        self._adopt(prepared, page_url, None)
        self._schedule.add(Job("the sources' upkeep", TICK_SECONDS, self.upkeep.tick))
        self._schedule.add(Job("reading labels", LABEL_SECONDS, self._read_labels))
        # With no images coming, nothing else would notice that it is gone.
        self._schedule.add(
            Job(f"database {database.name}", PROBE_SECONDS, self._probe_database, HUNG_SECONDS)
        )

    def change_to(self, prepared: Prepared, page_url: str) -> None:
        self._adopt(prepared, page_url, self.prepared.settings)

    def reconcile(self) -> None:
        """Opens and closes streams as the settings ask, and frees the models that none uses."""
        if self.streams.reconcile():
            with self.database.writing() as connection:
                self.deliveries.count(connection)
        self.deliveries.paused = False
        if self.streams.retired and not self.deliveries.has_pending():
            self.streams.forget_retired()
        if self._free_unused_models():
            # Reference cycles hold a model's threads, and Python may not look for those for days.
            gc.collect()

    def close(self, successor: Prepared | None = None) -> None:
        """Stores and delivers what it can. The models that `successor` shares stay loaded."""
        self._closing = self.deliveries.paused = True
        self._schedule.stop()
        try:
            self.streams.close()
            self.deliveries.drain()
        finally:
            for model in self._models.difference(successor.models.values() if successor else ()):
                model.resources.close()
            self.prepared.claims.close()

    @property
    def problems(self) -> list[str | None]:
        of_jobs = (job.problem for job in self._schedule.jobs)
        of_couriers = (each.problem for each in self.deliveries.couriers.values())
        return [*self.streams.problems, *self.upkeep.problems, *of_jobs, *of_couriers]

    @property
    def label_results(self) -> Mapping[int, LabelResult]:
        """By stream id. Labels on another bundle's answers say nothing of the one that runs."""
        running = {each.id: each.bundle for each in self.streams.pipelines}
        return {key: each for key, each in self._labels.items() if each.bundle == running.get(key)}

    def supervise(self) -> None:
        """Keeps the jobs on time, and raises if one has lost a claim. The main loop calls it."""
        self._schedule.follow_the_clock()
        for job in self._schedule.jobs:
            if job.fatal:
                raise job.fatal

    def _adopt(self, prepared: Prepared, page_url: str, old: Settings | None) -> None:
        self.prepared, new = prepared, prepared.settings
        for name, model in prepared.models.items():
            if model not in self._models:
                scorer, folder = model.scorer, new.models[name].bundle
                log.info(
                    "%s: bundle %s in %s, scoring on %s", name, scorer.bundle.id, folder, scorer
                )
        self._models.update(prepared.models.values())
        if not old or _channels(old) != _channels(new):
            self.deliveries.use(prepared.channels)
        self._shared.outbox = Outbox(
            list(self.deliveries.couriers), page_url, self.deliveries.count
        )
        self._shared.thumbnails = new.thumbnails
        self.streams.change_to(new, {name: x.scorer for name, x in prepared.models.items()})
        if not old or old.retention != new.retention:
            if self._pruning:
                self._schedule.remove(self._pruning)
            pruner = Pruner(self.database, self.streams.ids, new.retention, lambda: self._closing)
            self._pruning = Job("pruning", pruner.seconds, pruner.run)
            self._schedule.add(self._pruning, after=min(pruner.seconds, FIRST_PRUNING_SECONDS))

    def _free_unused_models(self) -> bool:
        unused = self._models.difference(self.prepared.models.values())
        if unused:
            in_use = {each.scorer for each in self.streams.pipelines}
            unused = {model for model in unused if model.scorer not in in_use}
        for model in unused:
            model.resources.close()
        self._models -= unused
        return bool(unused)

    def _probe_database(self) -> None:
        with self.database.writing() as connection:
            connection.execute(select(1))

    def _read_labels(self) -> None:
        with self.database.reading() as connection:
            self._labels = labels.results(connection)


def _channels(settings: Settings) -> tuple[object, ...]:
    return settings.webhooks, settings.alertmanagers, settings.apprise
