"""One live stream, from its intake's closed windows to the database and the alerts."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from copy import copy
from dataclasses import dataclass, replace

from alerts.rules import Observation
from alerts.transitions import States, without_runs
from monitor.config.alert_rules import no_data_seconds, policy_for
from monitor.config.settings import StreamSettings
from monitor.daemon.backlog_trend import BacklogTrend
from monitor.daemon.catch_up import CatchUp
from monitor.daemon.intake import ClosedWindow, ClosedWindows, Intake
from monitor.daemon.outbox import Outbox
from monitor.daemon.silence import Silence
from monitor.reporting.gauges import NamedClasses
from monitor.reporting.snapshot import take_snapshot
from monitor.reporting.stage_timings import ESTIMATE, STORE
from monitor.reporting.tables import describe_window
from monitor.sources.live.base import Source, StreamContext
from monitor.web.report import StreamReport
from monitor.windows.ledger import store_window
from monitor.windows.likely_wrong import likely_wrong
from monitor.windows.scorer import Scorer
from monitor.windows.stream_memory import StreamMemory
from storage import history
from storage.database import Database
from storage.records import Stream, WindowResult

log = logging.getLogger(__name__)

REST_SECONDS, LONGEST_REST_SECONDS = 1, 30
"""An idle stream rests until its next deadline, within these bounds."""


@dataclass
class Shared:
    """What all of a daemon's streams have in common. A reload changes the last two."""

    database: Database
    outbox: Outbox
    thumbnails: int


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
        self.id, self.names = stream.id, (stream.model, stream.stream)
        self._shared, self._database = shared, shared.database
        with self._database.reading() as connection:
            self._snapshot = snapshot = take_snapshot(connection, stream)
        self.scorer = scorer
        """The one that the open windows were measured with."""
        self.intake = Intake(
            self._database, stream, scorer.measurer, settings, open_source, snapshot.last_window
        )
        self.source = self.intake.source
        self._silence = Silence(snapshot.last_estimate)
        self._memory: StreamMemory | None = None
        self._judged_at = 0.0
        self._catch_up = CatchUp()
        self._trend: BacklogTrend | None = None
        self.change_to(scorer, settings)

    def change_to(self, scorer: Scorer, settings: StreamSettings) -> None:
        """Takes effect at the next turn. The source goes on as it is, so no image is missed."""
        self._next_scorer, self._settings = scorer, settings
        self._policy, self._no_data = policy_for(settings), no_data_seconds(settings)
        if (seconds := settings.alerts.backlog) != (self._trend and self._trend.seconds):
            self._trend = BacklogTrend(seconds) if seconds else None
        self._rest_until = 0.0

    @property
    def bundle(self) -> str:
        return self._next_scorer.bundle.id

    def __str__(self) -> str:
        return f"{'/'.join(self.names)}: {self.source}"

    def is_due(self, now: float) -> bool:
        return now >= self._rest_until or self.source.backlog > 0 or self.source.recovered

    def step(self, others_wait: Callable[[], bool] = lambda: True) -> bool:
        """Do the next piece of work. Returns whether there was any."""
        self._rest_until = 0
        # Storing comes first: while the database refuses, nothing more is read into memory.
        self._store_all(self.intake.closed_windows())
        self._follow_settings()
        self._watch_the_clock()
        progress = self.intake.progress
        self._store_all(self.intake.read(others_wait))
        worked = self.intake.progress > progress
        self._notice_recovery()
        self._catch_up.saw_turn(time.monotonic(), idle=self.intake.idle and not worked)
        if worked:
            self._silence.saw_images(time.monotonic())
        else:
            self._rest()
        return worked

    def finish(self, patience: float) -> None:
        """Stores the open windows, unless it finds in time that a restart would bring them back.

        Call once the source has stopped.
        """
        while not self.source.waits and self.step():
            pass
        self._store_all(self.intake.last_windows(patience))

    def report(self) -> StreamReport:
        snapshot, totals = self._snapshot, self.intake.totals
        # Images are skipped or lost between windows, so the snapshot's counts can be behind.
        skipped = max(snapshot.stream.skipped, totals.skipped)
        lost = max(snapshot.stream.lost, totals.lost)
        snapshot = replace(snapshot, stream=replace(snapshot.stream, skipped=skipped, lost=lost))
        scorer = self._next_scorer
        if snapshot.last_estimate and not scorer.gave(snapshot.last_estimate):
            snapshot = replace(snapshot, last_estimate=None)
        reference = (snapshot.last_estimate or scorer).reference_accuracy
        backlog = self.intake.backlog
        named = NamedClasses.of(self._settings.alerts)
        return StreamReport(snapshot, reference, backlog, self.source.problem, self._no_data, named)

    def _follow_settings(self) -> None:
        scorer, settings = self._next_scorer, self._settings
        if scorer is not self.scorer or settings.window != self.intake.settings.window:
            self._store_all(self.intake.all_windows())
            self.intake.start_over(scorer.measurer, settings)
            self._memory = None
        self.scorer, self.intake.settings = scorer, settings

    def _rest(self) -> None:
        now = time.monotonic()
        deadlines = [now + LONGEST_REST_SECONDS, self.intake.next_deadline]
        if self._no_data and (silent_at := self._silence.reaches(self._no_data)) > self._judged_at:
            deadlines.append(silent_at)
        if self._trend:
            deadlines.append(self._trend.due)
        if self._catch_up.ends_by_itself or self._has_untold(self._snapshot.alerts):
            deadlines.append(now)
        self._rest_until = max(min(deadlines), now + REST_SECONDS)

    def _has_untold(self, states: States) -> bool:
        untold = (state.firing != state.announced for state in states.values())
        return not self._catch_up.active and any(untold)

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
            scored = self.scorer.score(closed.window, self._recall())
            thumbnails = likely_wrong(closed.window, scored, self._shared.thumbnails)
        result = scored.result
        catch_up = copy(self._catch_up)
        catch_up.saw_window(result, self.intake.backlog, self.intake.lateness.clock_lag)
        states = self._states_after(result)
        with STORE.time(), self._database.writing() as connection:
            stream = history.ensure_stream(connection, *self.names)
            # A server can commit and then drop the connection; the retry must not count twice.
            if stream.windows == self._snapshot.stream.windows:
                stream = store_window(connection, stream, closed.entries, scored, thumbnails)
                self._shared.outbox.store(connection, stream, states, catching_up=catch_up.active)
            snapshot = take_snapshot(connection, stream)
        self._snapshot, self._catch_up, self._memory = snapshot, catch_up, scored.memory
        if result.estimated_accuracy is not None and not result.late:
            self._silence.saw_estimate(time.monotonic())
        log.info("%s/%s: %s", stream.model, stream.stream, describe_window(result))

    def _recall(self) -> StreamMemory:
        """It is read for the first window, so that idle streams cost nothing at a start."""
        if self._memory:
            return self._memory
        with self._database.reading() as connection:
            return self.scorer.resume(connection, self._snapshot.stream)

    def _states_after(self, result: WindowResult) -> States:
        states, earlier = self._snapshot.alerts, self._snapshot.last_estimate
        if result.late:
            return states
        if earlier and not self.scorer.gave(earlier):
            states = without_runs(states)
        began = min(result.first_image_at + self.intake.lateness.clock_lag, result.scored_at)
        return self._policy.advance(states, Observation(result), began)

    def _watch_the_clock(self) -> None:
        """Judges the rules that need no window, and announces what a catch-up held back."""
        self._judged_at = now = time.monotonic()
        if self.intake.waiting:
            self._silence.saw_images(now)
        backlog = self._trend.see(now, self.source.backlog) if self._trend else None
        seen = Observation(None, self._silence.seconds(now), backlog)
        states = self._policy.advance(self._snapshot.alerts, seen, time.time())
        if self._has_untold(states) or states != self._snapshot.alerts:
            stream, catching_up = self._snapshot.stream, self._catch_up.active
            with self._database.writing() as connection:
                self._shared.outbox.store(connection, stream, states, catching_up=catching_up)
                snapshot = take_snapshot(connection, stream)
            self._snapshot = snapshot
