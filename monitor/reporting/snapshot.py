"""A stream's present state, as status and /metrics show it."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import Connection

from storage import alerting, history
from storage.records import AlertState, Stream, WindowResult


@dataclass(frozen=True)
class Snapshot:
    stream: Stream
    last_window: WindowResult | None
    last_estimate: WindowResult | None
    """The latest window that had enough images."""
    alerts: Mapping[str, AlertState]


def take_snapshot(connection: Connection, stream: Stream) -> Snapshot:
    last = last_estimate = history.latest_window(connection, stream)
    if last and last.estimated_accuracy is None:
        last_estimate = history.latest_window(connection, stream, with_estimate=True)
    return Snapshot(stream, last, last_estimate, alerting.load_states(connection, stream))
