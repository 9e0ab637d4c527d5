"""The daemon's life cycle."""

import gc
import logging
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from monitor.common.errors import MonitorError, Unavailable
from monitor.common.logs import set_up_logging
from monitor.config.settings import Settings
from monitor.daemon.checks import check_settings
from monitor.daemon.systemd import Notifier
from monitor.sources.live.http import HttpSource
from monitor.web.app import build_app
from monitor.web.report import Report
from monitor.web.server import serve
from storage.database import ClaimLost, Database, StorageError

if TYPE_CHECKING:
    from monitor.daemon.runtime import Prepared, Runtime

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.1
RETRY_SECONDS = 2
STUCK_SECONDS = 300


class Daemon:
    """The process behind `monitor run`: it starts, runs the main loop, reloads and stops."""

    def __init__(self, load_settings: Callable[[], Settings]) -> None:
        self._load_settings = load_settings
        self.settings = load_settings()
        set_up_logging(self.settings.log_format)
        check_settings(self.settings)
        self._systemd = Notifier()
        self._runtime: Runtime | None = None
        self._loaded = ExitStack()
        """The bundles and the database of the present settings."""
        self._problem: str | None = "starting"
        self._progress_at = time.monotonic()
        self._stopping = self._reloading = False
        self._reload_ok = True
        self._estimated_at: dict[tuple[str, str], float] = {}

    def run(self) -> None:
        """Runs until SIGTERM or SIGINT. SIGHUP reloads the settings."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        with serve(build_app(self), self.settings.listen) as self._address, self._loaded:
            # This imports torch, which takes seconds: a port in use should be reported before that.
            from monitor.daemon.runtime import prepare

            runtime = self._start(self._loaded.enter_context(prepare(self.settings)))
            try:
                log.info("Serving http://%s/metrics, and the status page at /", self._address)
                self._systemd.send(READY=1, STATUS=f"Serving http://{self._address}/")
                while not self._stopping:
                    if self._reloading:
                        runtime = self._reload(runtime)
                        # The old models and their threads are held by reference cycles, and
                        # Python may not look for those again for days.
                        gc.collect()
                    time.sleep(self._work(runtime))
            finally:
                self._problem = "stopping"
                self._systemd.send(STOPPING=1)
                self._halt()
        log.info("Stopped")

    @property
    def database(self) -> Database | None:
        runtime = self._runtime
        return runtime.prepared.database if runtime else None

    @property
    def posted_to(self) -> dict[tuple[str, str], HttpSource] | None:
        runtime = self._runtime
        return runtime.streams.posted_to if runtime else None

    def report(self) -> Report:
        stuck = time.monotonic() - self._progress_at > STUCK_SECONDS
        if not (runtime := self._runtime):
            return Report(own_problems=[self._problem], stuck=stuck, reload_ok=self._reload_ok)
        return Report(
            [pipeline.report() for pipeline in runtime.streams.pipelines],
            {courier.channel.name: courier.pending for courier in runtime.couriers},
            [self._problem, *runtime.problems],
            stuck,
            runtime.streams.unwatched,
            self._reload_ok,
            runtime.label_results,
            {name: scorer.bundle.id for name, scorer in runtime.prepared.scorers.items()},
            {courier.channel.name: courier.rejected for courier in runtime.couriers},
        )

    def _on_signal(self, number: int, _: object) -> None:
        if number == signal.SIGHUP:
            self._reloading = True
        else:
            self._stopping = True

    def _start(self, prepared: "Prepared") -> "Runtime":
        from monitor.daemon.runtime import Runtime

        page_url = prepared.settings.page_url(self._address)
        self._runtime = Runtime(prepared, page_url, self._estimated_at)
        self.settings, self._problem = prepared.settings, None
        return self._runtime

    def _halt(self) -> None:
        if runtime := self._runtime:
            self._runtime = None
            runtime.close()

    def _reload(self, old: "Runtime") -> "Runtime":
        from monitor.daemon.runtime import prepare

        self._reloading = False
        self._systemd.send(RELOADING=1)
        try:
            settings = self._load_settings()
            check_settings(settings)
            if settings.listen != self.settings.listen:
                raise MonitorError("a change of `listen` takes a restart")
            with ExitStack() as loaded:
                prepared = loaded.enter_context(prepare(settings))
                self._problem = "reloading"
                self._halt()
                new = self._start(prepared)
                self._loaded.close()
                self._loaded.push(loaded.pop_all())
        except Exception as error:  # A bad config must never stop a daemon that works.
            log.error("Not reloaded, so the old settings stay: %s", error)
            self._reload_ok = False
            new = self._runtime or self._start(old.prepared)
            self._systemd.send(READY=1, STATUS=f"Not reloaded: {error}")
        else:
            set_up_logging(settings.log_format)
            log.info("Reloaded")
            self._reload_ok = True
            self._systemd.send(READY=1, STATUS=f"Serving http://{self._address}/")
        return new

    def _work(self, runtime: "Runtime") -> float:
        """Give each stream a turn. Returns how long to rest."""
        runtime.supervise()
        busy, problem, stalled = False, None, False
        steps = runtime.streams.turns(lambda: self._stopping or self._reloading)
        for step in (runtime.streams.discover, *steps):
            if self._stopping:
                break
            try:
                busy |= bool(step())
            except ClaimLost:
                raise
            except (StorageError, Unavailable) as error:
                if str(error) not in (problem, self._problem):
                    log.error("%s; trying again", error)
                self._problem = problem = str(error)
                # Only a database fault starves the watchdog. A restart would not bring a cluster
                # back, and would reset the `no_data` timer.
                stalled |= isinstance(error, StorageError)
            # A round of many streams is long, so the watchdog is fed after each one's work.
            if busy:
                self._progressed()
        self._problem = problem
        if not stalled:
            self._progressed()
        return 0 if busy else RETRY_SECONDS if problem else IDLE_SECONDS

    def _progressed(self) -> None:
        self._progress_at = time.monotonic()
        self._systemd.progressed()
