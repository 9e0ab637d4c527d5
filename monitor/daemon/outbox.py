"""Joins a stream's settings, the alert rules and the outbox."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from alerts import rules
from alerts.message import Message, Why, compose
from alerts.transitions import Policy, States, announce
from monitor.config.settings import StreamSettings
from monitor.reporting.explanation import explain
from storage import alerting, browsing
from storage.records import AlertState, Stream

OF_THE_PRESENT = (rules.NoData.name, rules.Backlog.name)
"""These speak of the daemon now, not of old images, so they page during a catch-up too."""


def policy_for(stream: StreamSettings) -> Policy:
    settings = stream.alerts
    chosen: list[rules.Rule] = []
    if settings.accuracy_drop:
        chosen.append(rules.AccuracyDrop(settings.accuracy_drop))
    if settings.accuracy_below:
        chosen.append(rules.AccuracyBelow(settings.accuracy_below))
    if settings.decline:
        chosen.append(rules.Decline(settings.decline))
    if settings.out_of_range:
        chosen.append(rules.OutOfRange())
    if settings.frozen_feed:
        chosen.append(rules.FrozenFeed())
    if settings.unreadable:
        chosen.append(rules.Unreadable(settings.unreadable))
    if settings.no_data:
        # Silence while a window is still allowed to be open is not yet news.
        window = stream.window
        open_for = {"count": window.timeout, "time": window.every, "folder": window.settle}
        by_default = "no_data" not in settings.model_fields_set
        chosen.append(rules.NoData(max(settings.no_data, 2 * open_for[window.by] * by_default)))
    if settings.backlog:
        chosen.append(rules.Backlog(settings.backlog))
    return Policy(chosen, settings.for_windows)


@dataclass(frozen=True)
class Outbox:
    channels: Sequence[str]
    page_url: str
    on_queued: Callable[[Connection], None] | None = None

    def store(
        self, connection: Connection, stream: Stream, states: States, *, catching_up: bool
    ) -> None:
        """Save the states, and queue a message for each that people should know and do not."""
        states = dict(states)
        # A commit whose answer was lost is repeated, and must not tell people again under a new id.
        for rule, stored in alerting.load_states(connection, stream).items():
            if rule in states:
                states[rule] = replace(
                    states[rule], announced=stored.announced, message=stored.message
                )
        states, changed = announce(states, OF_THE_PRESENT if catching_up else None)
        for rule in changed:
            message = self._message(connection, stream, rule, states[rule])
            states[rule] = replace(states[rule], message=message if states[rule].firing else None)
            for channel in self.channels:
                alerting.enqueue(connection, stream, channel, message)
        alerting.save_states(connection, stream, states)
        if changed and self.on_queued:
            self.on_queued(connection)

    def _message(
        self, connection: Connection, stream: Stream, rule: str, state: AlertState
    ) -> Message:
        # An old estimate must not stand in a message that says that there is no new one.
        stale = state.firing and rule in OF_THE_PRESENT
        with_estimate = rule != rules.Unreadable.name
        window = browsing.latest(connection, stream, with_estimate=with_estimate)
        if stale or not window:
            why = Why(f"{self.page_url}#/histories/{stream.id}")
            return compose(stream, rule, state, None, why, time.time())
        why = Why(f"{self.page_url}#/windows/{window.id}")
        if state.firing:
            explanation = explain(connection, window)
            why = Why(why.link, explanation.changes, explanation.fallen)
        return compose(stream, rule, state, window.result, why, time.time())
