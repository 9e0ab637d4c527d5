"""The daemon's life cycle."""

import logging
import signal
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING

from monitor.common.allocator import limit_arenas
from monitor.common.background import in_background
from monitor.common.cores import usable_cores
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
    from monitor.daemon.preparing import Prepared
    from monitor.daemon.runtime import Runtime

log = logging.getLogger(__name__)

IDLE_SECONDS, IDLE_SECONDS_A_STREAM = 0.1, 0.0004
"""An idle round looks at every stream, so many streams get fewer rounds."""
RETRY_SECONDS = 2
STUCK_SECONDS = 300
ABANDON_SECONDS = 10
"""How long a stop waits for a reload that is still loading."""


class Daemon:
    """The process behind `monitor run`: it starts, runs the main loop, reloads and stops."""

    def __init__(self, load_settings: Callable[[], Settings], name: str) -> None:
        """`name` tells this daemon from others that share its database, across restarts."""
        self._load_settings, self._name = load_settings, name
        self.settings = load_settings()
        set_up_logging(self.settings.log_format)
        check_settings(self.settings)
        self._systemd = Notifier()
        self._runtime: Runtime | None = None
        self._problem: str | None = "starting"
        self._progress_at = time.monotonic()
        self._stopping = self._reload_asked = False
        self._reload: Future[Prepared] | None = None
        self._reload_began = 0.0
        self._reload_ok = True

    def run(self) -> None:
        """Runs until SIGTERM or SIGINT. SIGHUP reloads the settings."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
        limit_arenas(usable_cores())
        with serve(build_app(self), self.settings.listen) as self._address:
            # This imports torch, which takes seconds: a port in use should be reported before that.
            from monitor.daemon.preparing import prepare

            runtime = self._start(prepare(self.settings, self._name))
            try:
                runtime.reconcile()
                self._runtime, self._problem = runtime, None
                log.info("Serving http://%s/metrics, and the status page at /", self._address)
                self._systemd.send(READY=1, STATUS=f"Serving http://{self._address}/")
                while not self._stopping:
                    self._runtime = runtime = self._follow_reload(runtime)
                    time.sleep(self._work(runtime))
            finally:
                self._runtime, self._problem = None, "stopping"
                self._systemd.send(STOPPING=1)
                runtime.close()
                wait([self._reload] if self._reload else [], ABANDON_SECONDS)
        log.info("Stopped")

    @property
    def database(self) -> Database | None:
        runtime = self._runtime
        return runtime.database if runtime else None

    @property
    def posted_to(self) -> dict[tuple[str, str], HttpSource] | None:
        runtime = self._runtime
        return runtime.streams.posted_to if runtime else None

    def report(self) -> Report:
        stuck = time.monotonic() - self._progress_at > STUCK_SECONDS
        if not (runtime := self._runtime):
            return Report(own_problems=[self._problem], stuck=stuck, reload_ok=self._reload_ok)
        couriers, models = runtime.deliveries.couriers, runtime.prepared.models
        return Report(
            streams=[pipeline.report() for pipeline in runtime.streams.pipelines],
            pending_notifications={name: each.pending for name, each in couriers.items()},
            own_problems=[self._problem, *runtime.problems],
            stuck=stuck,
            unwatched_folders=runtime.streams.unwatched,
            reload_ok=self._reload_ok,
            label_results=runtime.label_results,
            bundles={name: each.scorer.bundle.id for name, each in models.items()},
            rejected_notifications={name: each.rejected for name, each in couriers.items()},
            devices={name: each.scorer.measurer.device for name, each in models.items()},
        )

    def _on_signal(self, number: int, _: object) -> None:
        if number == signal.SIGHUP:
            self._reload_asked = True
        else:
            self._stopping = True

    def _start(self, prepared: "Prepared") -> "Runtime":
        from monitor.daemon.runtime import Runtime

        return Runtime(prepared, prepared.settings.page_url(self._address))

    def _follow_reload(self, runtime: "Runtime") -> "Runtime":
        """Loads new settings in the background, and adopts them once all of that has worked."""
        if not self._reload:
            if self._reload_asked:
                self._reload_asked, self._reload_began = False, time.monotonic()
                self._systemd.send(RELOADING=1)
                self._reload = in_background(self._prepare_reload, runtime.prepared)
            return runtime
        if not self._reload.done() and time.monotonic() - self._reload_began < STUCK_SECONDS:
            return runtime
        reload, self._reload = self._reload, None
        error = reload.exception() if reload.done() else "loading them has hung"
        self._reload_ok = not error
        if error:
            log.error("Not reloaded, so the old settings stay: %s", error)
            self._systemd.send(READY=1, STATUS=f"Not reloaded: {error}")
            return runtime
        return self._adopt(runtime, reload.result())

    def _prepare_reload(self, running: "Prepared") -> "Prepared":
        from monitor.daemon.preparing import prepare

        settings = self._load_settings()
        check_settings(settings)
        if settings.listen != self.settings.listen:
            raise MonitorError("a change of `listen` takes a restart")
        return prepare(settings, self._name, running)

    def _adopt(self, runtime: "Runtime", prepared: "Prepared") -> "Runtime":
        self.settings = prepared.settings
        set_up_logging(self.settings.log_format)
        if prepared.claims is runtime.prepared.claims:
            runtime.change_to(prepared, self.settings.page_url(self._address))
        else:
            self._runtime, self._problem = None, "reloading"
            runtime.close(prepared)
            runtime = self._start(prepared)
        self._attempt(runtime.reconcile)
        self._runtime = runtime
        bundles = (f"{name} runs {x.scorer.bundle.id}" for name, x in prepared.models.items())
        log.info("Reloaded: %s", ", ".join(bundles))
        self._systemd.send(READY=1, STATUS=f"Serving http://{self._address}/")
        return runtime

    def _work(self, runtime: "Runtime") -> float:
        """Give each stream a turn. Returns how long to rest."""
        runtime.supervise()
        _, first = self._attempt(runtime.reconcile)
        busy, errors = False, [first] if first else []
        for turn in runtime.streams.turns(self._is_interrupted):
            if self._stopping:
                break
            worked, error = self._attempt(turn)
            busy |= worked
            errors += [error] if error else []
            # A round of many streams is long, so the watchdog is fed after each one's work.
            if busy:
                self._progressed()
        self._problem = str(errors[-1]) if errors else None
        # Only a database fault starves the watchdog: a restart would not bring a cluster back.
        if not any(isinstance(error, StorageError) for error in errors):
            self._progressed()
        idle = max(IDLE_SECONDS, IDLE_SECONDS_A_STREAM * len(runtime.streams.ids))
        return 0 if busy else RETRY_SECONDS if errors else idle

    def _is_interrupted(self) -> bool:
        return self._stopping or (self._reload.done() if self._reload else self._reload_asked)

    def _attempt(self, step: Callable[[], bool | None]) -> tuple[bool, Exception | None]:
        """Returns whether the step found work, and its error if trying again may mend that."""
        try:
            return bool(step()), None
        except ClaimLost:
            raise
        except (StorageError, Unavailable) as error:
            if str(error) != self._problem:
                log.error("%s; trying again", error)
            self._problem = str(error)
            return False, error

    def _progressed(self) -> None:
        self._progress_at = time.monotonic()
        self._systemd.progressed()
