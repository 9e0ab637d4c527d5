"""Joins a stream's settings, the alert rules and the outbox."""

import time
from collections.abc import Sequence

from sqlalchemy import Connection

from alerts import rules
from alerts.message import compose
from alerts.transitions import Policy, States, announce
from monitor.settings import StreamSettings
from storage import alerting
from storage.records import Stream, WindowResult


def policy_for(stream: StreamSettings) -> Policy:
    settings = stream.alerts
    chosen: list[rules.Rule] = []
    if settings.accuracy_drop:
        chosen.append(rules.AccuracyDrop(settings.accuracy_drop))
    if settings.accuracy_below:
        chosen.append(rules.AccuracyBelow(settings.accuracy_below))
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
    return Policy(chosen, settings.for_windows)


def store_alerts(
    connection: Connection,
    stream: Stream,
    states: States,
    window: WindowResult | None,
    channels: Sequence[str],
    *,
    page: bool,
) -> None:
    """Save the states and, with `page`, queue a message for each that people do not know yet."""
    if page:
        states, changed = announce(states)
        for rule in changed:
            stale = rule == rules.NoData.name and states[rule].firing
            message = compose(stream, rule, states[rule], None if stale else window, time.time())
            for channel in channels:
                alerting.enqueue(connection, stream, channel, message)
    alerting.save_states(connection, stream, states)
