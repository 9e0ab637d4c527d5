"""Turns changes of a stream's alert states into queued notifications."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from alerts import rules
from alerts.message import Message, Why, compose
from alerts.transitions import States, announce
from monitor.reporting.explanation import explain
from storage import alerting, browsing
from storage.records import AlertState, Stream

OF_THE_PRESENT = (rules.NoData.name, rules.Backlog.name)
"""Rules about the daemon's state now, and not about images. They page during a catch-up too."""


@dataclass(frozen=True)
class Outbox:
    """Queues notifications for every channel, in the transaction that stores the alert."""

    channels: Sequence[str]
    page_url: str
    on_queued: Callable[[Connection], None] | None = None

    def store(
        self, connection: Connection, stream: Stream, states: States, *, catching_up: bool
    ) -> None:
        """Saves the states, and queues a message for each change that was not announced yet."""
        states = dict(states)
        # A transaction that committed and then lost its connection is repeated. What was
        # announced is therefore read from the database, so that nobody is paged twice.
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

    def withdraw(self, connection: Connection, stream: Stream, reason: str) -> None:
        """Resolves all that fires on a stream, and forgets its other states."""
        states = {
            rule: replace(state, firing=False, breaches=0, memory=0, summary=reason)
            for rule, state in alerting.load_states(connection, stream).items()
            if state.announced
        }
        self.store(connection, stream, states, catching_up=False)

    def _message(
        self, connection: Connection, stream: Stream, rule: str, state: AlertState
    ) -> Message:
        # A message that says that estimates have stopped must not quote an old one.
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
