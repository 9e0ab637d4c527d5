"""The daemon's life cycle."""

import logging
import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from alerts.channels.base import Channel
from alerts.channels.log import LogChannel
from alerts.channels.webhook import WebhookChannel
from alerts.delivery import Courier
from monitor.daemon.checks import check_settings
from monitor.errors import Unavailable
from monitor.settings import Settings
from monitor.sources.http import HttpSource
from monitor.web.app import build_app
from monitor.web.report import Report
from monitor.web.server import serve
from storage.database import Database, StorageError

if TYPE_CHECKING:
    from monitor.daemon.streams import Streams

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.1
RETRY_SECONDS = 2
STUCK_SECONDS = 300
CLUSTER_PATIENCE_SECONDS = 10


class Daemon:
    def __init__(self, settings: Settings) -> None:
        check_settings(settings)
        self._settings = settings
        self._streams: Streams | None = None
        self._couriers: Sequence[Courier] = ()
        self._problem: str | None = "starting"
        self._progress_at = time.monotonic()
        self._stopping = False

    def run(self) -> None:
        """Until SIGTERM or SIGINT."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        with ExitStack() as stack:
            app = build_app(self._settings, self._report, self._posted_to)
            address = stack.enter_context(serve(app, self._settings.listen))
            streams = self._start(stack)
            log.info("Serving http://%s/metrics", address)
            self._problem = None
            while not self._stopping:
                time.sleep(self._work(streams))
            self._problem = "stopping"
        log.info("Stopped")

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _start(self, stack: ExitStack) -> "Streams":
        # These import torch, which takes seconds: a port in use should be reported before that.
        from monitor.cluster.choice import open_scorer
        from monitor.daemon.jobs import run_jobs
        from monitor.daemon.streams import Streams

        settings = self._settings
        scorers = {
            name: stack.enter_context(open_scorer(settings, model, CLUSTER_PATIENCE_SECONDS))
            for name, model in settings.models.items()
        }
        channels: list[Channel] = [LogChannel()]
        channels += [
            WebhookChannel(name, str(hook.url)) for name, hook in settings.webhooks.items()
        ]
        database = stack.enter_context(Database(settings.db))
        streams = stack.enter_context(Streams(database, scorers, [each.name for each in channels]))
        streams.open(settings)
        for name, scorer in scorers.items():
            log.info("%s: scoring on %s", name, settings.scheduler or scorer.device)
        self._streams = streams
        self._couriers = [Courier(database, streams.ids, channel) for channel in channels]
        stack.callback(self._finish, streams)
        jobs = run_jobs(database, streams.maintained, self._couriers, lambda: self._stopping)
        stack.enter_context(jobs)
        return streams

    def _work(self, streams: "Streams") -> float:
        """Give each stream a turn. Returns how long to rest."""
        busy, problem = False, None
        for step in (streams.discover, *(pipeline.step for pipeline in streams.pipelines)):
            if self._stopping:
                break
            try:
                busy |= bool(step())
                self._progress_at = time.monotonic()
            except (StorageError, Unavailable) as error:
                if str(error) not in (problem, self._problem):
                    log.error("%s; trying again", error)
                self._problem = problem = str(error)
        self._problem = problem
        return 0 if busy else RETRY_SECONDS if problem else IDLE_SECONDS

    def _finish(self, streams: "Streams") -> None:
        try:
            for pipeline in streams.pipelines:
                pipeline.finish()
            for courier in self._couriers:
                courier.deliver_next()
        except (StorageError, Unavailable) as error:
            log.error("%s", error)

    def _posted_to(self) -> dict[tuple[str, str], HttpSource] | None:
        return self._streams.posted_to if self._streams and not self._stopping else None

    def _report(self) -> Report:
        streams = self._streams
        return Report(
            [pipeline.report() for pipeline in streams.pipelines] if streams else (),
            {courier.channel.name: courier.pending for courier in self._couriers},
            [self._problem, *(streams.problems if streams else ())],
            stuck=time.monotonic() - self._progress_at > STUCK_SECONDS,
            unwatched_folders=streams.unwatched if streams else 0,
        )
