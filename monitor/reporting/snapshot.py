"""Reads a stream's present state from the database, for `monitor status` and /metrics."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import Connection

from storage import alerting, history
from storage.records import AlertState, Stream, WindowResult


@dataclass(frozen=True)
class Snapshot:
    """A stream's totals, latest windows and alert states at one moment."""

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
