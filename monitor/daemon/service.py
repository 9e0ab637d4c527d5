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
from monitor.errors import MonitorError
from monitor.settings import MIN_IMAGES, Settings
from monitor.web.app import build_app
from monitor.web.report import Report
from monitor.web.server import serve
from storage import history
from storage.database import Database, StorageError

if TYPE_CHECKING:
    from monitor.daemon.pipeline import Pipeline

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.1
RETRY_SECONDS = 2
STUCK_SECONDS = 300


class Daemon:
    def __init__(self, settings: Settings) -> None:
        _check_sources(settings)
        self._settings = settings
        self._pipelines: Sequence[Pipeline] = ()
        self._couriers: Sequence[Courier] = ()
        self._problem: str | None = "starting"
        self._progress_at = time.monotonic()
        self._stopping = False

    def run(self) -> None:
        """Until SIGTERM or SIGINT."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        with ExitStack() as stack:
            address = stack.enter_context(serve(build_app(self._report), self._settings.listen))
            self._start(stack)
            log.info("Serving http://%s/metrics", address)
            self._problem = None
            while not self._stopping:
                time.sleep(self._work())
            self._problem = "stopping"
        log.info("Stopped")

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _start(self, stack: ExitStack) -> None:
        # These import torch, which takes seconds: a port in use should be reported before that.
        from monitor.bundle.bundle import load_bundle
        from monitor.daemon.jobs import run_jobs
        from monitor.daemon.pipeline import Pipeline
        from monitor.scorer import Scorer

        settings = self._settings
        scorers = {
            name: Scorer(load_bundle(model.bundle, model.code), settings.device, model.estimator)
            for name, model in settings.models.items()
        }
        channels: list[Channel] = [LogChannel()]
        channels += [
            WebhookChannel(name, str(hook.url)) for name, hook in settings.webhooks.items()
        ]
        channel_names = [channel.name for channel in channels]
        database = stack.enter_context(Database(settings.db))
        pipelines, stream_ids = [], []
        for model, scorer in scorers.items():
            for name, options in settings.models[model].streams.items():
                with database.writing() as connection:
                    stream = history.ensure_stream(connection, model, name)
                stack.enter_context(database.claim(stream))
                pipelines.append(Pipeline(database, stream, scorer, options, channel_names))
                stream_ids.append(stream.id)
        for pipeline in pipelines:
            log.info("%s", pipeline)
        self._pipelines = pipelines
        self._couriers = [Courier(database, stream_ids, channel) for channel in channels]
        stack.enter_context(run_jobs(pipelines, self._couriers, lambda: self._stopping))

    def _work(self) -> float:
        """Give each stream a turn. Returns how long to rest."""
        busy = False
        try:
            for pipeline in self._pipelines:
                busy |= not self._stopping and pipeline.step()
                self._progress_at = time.monotonic()
        except StorageError as error:
            log.error("%s; trying again", error)
            self._problem = str(error)
            return RETRY_SECONDS
        self._problem = None
        return 0 if busy else IDLE_SECONDS

    def _report(self) -> Report:
        return Report(
            [pipeline.report() for pipeline in self._pipelines],
            {courier.channel.name: courier.pending for courier in self._couriers},
            self._problem,
            stuck=time.monotonic() - self._progress_at > STUCK_SECONDS,
        )


def _check_sources(settings: Settings) -> None:
    if not settings.models:
        raise MonitorError("nothing to monitor: pass --bundle and --watch, or write monitor.toml")
    for model, options in settings.models.items():
        for name, stream in options.streams.items():
            if stream.watch is None:
                raise MonitorError(
                    f"{model}/{name} has no folder to watch: pass --watch or set watch"
                )
            if not stream.watch.is_dir():
                raise MonitorError(f"no such folder to watch: {stream.watch}")
            if stream.window.size < MIN_IMAGES:
                log.warning("%s/%s: windows of under %d give no estimate", model, name, MIN_IMAGES)
