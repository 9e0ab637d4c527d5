"""One live stream: source -> window -> estimate -> one transaction."""

import logging
import time
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace

from alerts.rules import Observation
from monitor.config.settings import StreamSettings
from monitor.daemon.backlog_trend import Trend
from monitor.daemon.catch_up import CatchUp
from monitor.daemon.intake import Intake
from monitor.daemon.outbox import Outbox, policy_for
from monitor.reporting.snapshot import take_snapshot
from monitor.reporting.stage_timings import ESTIMATE, STORE
from monitor.reporting.tables import describe_window
from monitor.sources.live.base import Source
from monitor.web.report import StreamReport
from monitor.windows.ledger import Ledger
from monitor.windows.likely_wrong import likely_wrong
from monitor.windows.scorer import Scorer
from monitor.windows.window import Window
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
    """By model and stream, on the monotonic clock. It outlives a reload, which is no news."""


class Pipeline:
    def __init__(
        self,
        shared: Shared,
        stream: Stream,
        scorer: Scorer,
        settings: StreamSettings,
        make_source: Callable[[Ledger], Source],
    ) -> None:
        self.names = (stream.model, stream.stream)
        self._database = database = shared.database
        self._stream = stream
        self._scorer = scorer
        self._outbox, self._thumbnails = shared.outbox, shared.thumbnails
        self._policy = policy_for(settings)
        self._consumption = Ledger(database, stream)
        self.source = make_source(self._consumption)
        self.intake = Intake(self.source, scorer, self._consumption, settings, self._new_totals)
        self._estimated_at = shared.estimated_at
        self._estimated_at.setdefault(self.names, time.monotonic())
        self._catch_up = CatchUp()
        self._rest_until = 0.0
        self._trend = Trend(settings.alerts.backlog) if settings.alerts.backlog else None
        with database.reading() as connection:
            self._snapshot = take_snapshot(connection, stream)

    def __str__(self) -> str:
        return f"{'/'.join(self.names)}: {self.source}"

    def is_due(self, now: float) -> bool:
        """With nothing to read, only timeouts need a step, and many streams must idle cheaply."""
        return now >= self._rest_until or self.source.backlog > 0 or self.source.recovered

    def step(self, others_wait: Callable[[], bool] = lambda: True) -> bool:
        """Do the next piece of work. Returns whether there was any."""
        self._rest_until = 0
        # Storing comes first: while the database refuses, nothing more is read into memory.
        self._store_closed()
        self._watch_the_clock()
        read = self.intake.read(self._store_closed, others_wait)
        self._notice_recovery()
        self._catch_up.saw_turn(time.monotonic(), idle=self.intake.idle and not read)
        if read or self.intake.next_window():
            return True
        self._rest_until = time.monotonic() + REST_SECONDS
        return False

    def finish(self) -> None:
        """Store what a restart would not bring back. Call once the source has stopped."""
        while not self.source.waits and self.step():
            pass
        self.intake.close_what_cannot_wait()
        self._store_closed()

    def report(self) -> StreamReport:
        reference = self._scorer.reference_accuracy
        return StreamReport(self._snapshot, reference, self.intake.backlog, self.source.problem)

    def _new_totals(self, stream: Stream) -> None:
        self._snapshot = replace(self._snapshot, stream=stream)

    def _notice_recovery(self) -> None:
        if self.source.recovered:
            self.source.recovered = False
            self._catch_up.found_backlog(self.intake.backlog)

    def _store_closed(self) -> None:
        while window := self.intake.next_window():
            self._notice_recovery()
            self._store(window)

    def _store(self, window: Window) -> None:
        with ESTIMATE.time():
            scored = self._scorer.score(window)
            suspects = likely_wrong(window, scored, self._thumbnails)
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
                stream = self._consumption.store(connection, window, scored, suspects)
                self._outbox.store(connection, stream, states, catching_up=catch_up.active)
            snapshot = take_snapshot(connection, stream)
        self._snapshot, self._catch_up = snapshot, catch_up
        self.intake.stored()
        if result.estimated_accuracy is not None:
            self._estimated_at[self.names] = time.monotonic()
        log.info("%s/%s: %s", stream.model, stream.stream, describe_window(result))

    def _watch_the_clock(self) -> None:
        """Fire rules that need no window, and tell people the state that a catch-up ended in."""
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
