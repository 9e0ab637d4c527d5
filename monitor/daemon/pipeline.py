"""One live stream, from its intake's closed windows to the database and the alerts."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from copy import copy
from dataclasses import dataclass, field, replace

from alerts.rules import Observation
from monitor.config.alert_rules import policy_for
from monitor.config.settings import StreamSettings
from monitor.daemon.backlog_trend import BacklogTrend
from monitor.daemon.catch_up import CatchUp
from monitor.daemon.intake import ClosedWindow, ClosedWindows, Intake
from monitor.daemon.outbox import Outbox
from monitor.reporting.snapshot import take_snapshot
from monitor.reporting.stage_timings import ESTIMATE, STORE
from monitor.reporting.tables import describe_window
from monitor.sources.live.base import Source, StreamContext
from monitor.web.report import StreamReport
from monitor.windows.ledger import store_window
from monitor.windows.likely_wrong import likely_wrong
from monitor.windows.scorer import Scorer
from storage import history
from storage.database import Database
from storage.records import Stream

log = logging.getLogger(__name__)

REST_SECONDS = 1


@dataclass(frozen=True)
class Shared:
    """What all of a daemon's streams have in common."""

    database: Database
    outbox: Outbox
    thumbnails: int
    estimated_at: dict[tuple[str, str], float] = field(default_factory=dict)
    """When each model and stream last got an estimate, on the monotonic clock.

    Kept across reloads, so that a reload does not reset the `no_data` timer.
    """


class Pipeline:
    """Runs one live stream: reads its images, and stores each window with its alerts."""

    def __init__(
        self,
        shared: Shared,
        stream: Stream,
        scorer: Scorer,
        settings: StreamSettings,
        open_source: Callable[[StreamContext], Source],
    ) -> None:
        self.names = (stream.model, stream.stream)
        self._database = database = shared.database
        self._scorer = scorer
        self._outbox, self._thumbnails = shared.outbox, shared.thumbnails
        self._policy = policy_for(settings)
        self.intake = Intake(database, stream, scorer.measurer, settings, open_source)
        self.source = self.intake.source
        self._estimated_at = shared.estimated_at
        self._estimated_at.setdefault(self.names, time.monotonic())
        self._catch_up = CatchUp()
        self._rest_until = 0.0
        self._trend = BacklogTrend(settings.alerts.backlog) if settings.alerts.backlog else None
        with database.reading() as connection:
            self._snapshot = take_snapshot(connection, stream)

    def __str__(self) -> str:
        return f"{'/'.join(self.names)}: {self.source}"

    def is_due(self, now: float) -> bool:
        """Whether to give it a turn. An idle stream gets one a second, to check its timeouts."""
        return now >= self._rest_until or self.source.backlog > 0 or self.source.recovered

    def step(self, others_wait: Callable[[], bool] = lambda: True) -> bool:
        """Do the next piece of work. Returns whether there was any."""
        self._rest_until = 0
        # Storing comes first: while the database refuses, nothing more is read into memory.
        self._store_all(self.intake.closed_windows())
        self._watch_the_clock()
        progress = self.intake.progress
        self._store_all(self.intake.read(others_wait))
        worked = self.intake.progress > progress
        self._notice_recovery()
        self._catch_up.saw_turn(time.monotonic(), idle=self.intake.idle and not worked)
        if not worked:
            self._rest_until = time.monotonic() + REST_SECONDS
        return worked

    def finish(self) -> None:
        """Store what a restart would not bring back. Call once the source has stopped."""
        while not self.source.waits and self.step():
            pass
        self._store_all(self.intake.last_windows())

    def report(self) -> StreamReport:
        snapshot, totals = self._snapshot, self.intake.totals
        # Images are skipped or lost between windows, so the snapshot's counts can be behind.
        skipped = max(snapshot.stream.skipped, totals.skipped)
        lost = max(snapshot.stream.lost, totals.lost)
        snapshot = replace(snapshot, stream=replace(snapshot.stream, skipped=skipped, lost=lost))
        reference = self._scorer.reference_accuracy
        return StreamReport(snapshot, reference, self.intake.backlog, self.source.problem)

    def _notice_recovery(self) -> None:
        if self.source.recovered:
            self.source.recovered = False
            self._catch_up.found_backlog(self.intake.backlog)

    def _store_all(self, windows: ClosedWindows) -> None:
        with closing(windows):
            for closed in windows:
                self._notice_recovery()
                self._store(closed)

    def _store(self, closed: ClosedWindow) -> None:
        """Scores a window, judges it by the alert rules, and stores both in one transaction."""
        with ESTIMATE.time():
            scored = self._scorer.score(closed.window)
            thumbnails = likely_wrong(closed.window, scored, self._thumbnails)
        result = scored.result
        catch_up = copy(self._catch_up)
        catch_up.saw_window(result, self.intake.backlog)
        states = self._policy.advance(
            self._snapshot.alerts, Observation(result), result.first_image_at
        )
        with STORE.time(), self._database.writing() as connection:
            stream = history.ensure_stream(connection, *self.names)
            # A server can commit and then drop the connection; the retry must not count twice.
            if stream.windows == self._snapshot.stream.windows:
                stream = store_window(connection, stream, closed.entries, scored, thumbnails)
                self._outbox.store(connection, stream, states, catching_up=catch_up.active)
            snapshot = take_snapshot(connection, stream)
        self._snapshot, self._catch_up = snapshot, catch_up
        if result.estimated_accuracy is not None:
            self._estimated_at[self.names] = time.monotonic()
        log.info("%s/%s: %s", stream.model, stream.stream, describe_window(result))

    def _watch_the_clock(self) -> None:
        """Judges the rules that need no window, and announces what a catch-up held back."""
        now = time.monotonic()
        backlog = self._trend.see(now, self.source.backlog) if self._trend else None
        seen = Observation(None, now - self._estimated_at[self.names], backlog)
        states = self._policy.advance(self._snapshot.alerts, seen, time.time())
        catching_up = self._catch_up.active
        untold = not catching_up and any(
            state.firing != state.announced for state in states.values()
        )
        if untold or states != self._snapshot.alerts:
            stream = self._snapshot.stream
            with self._database.writing() as connection:
                self._outbox.store(connection, stream, states, catching_up=catching_up)
                snapshot = take_snapshot(connection, stream)
            self._snapshot = snapshot
