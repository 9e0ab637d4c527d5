"""Writes stored windows as JSON Lines, CSV or OpenMetrics, for `monitor export`."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from typing import Any, TextIO

from sqlalchemy import Connection

from monitor.config.settings import Settings
from monitor.reporting.tables import SafeCsv, window_record
from storage.history import all_windows, list_streams
from storage.records import WindowResult


def _records(connection: Connection) -> Iterator[dict[str, Any]]:
    for stream in list_streams(connection):
        names = {"model": stream.model, "stream": stream.stream, "origin": stream.origin}
        for window in all_windows(connection, stream):
            yield names | window_record(window)


def write_jsonl(connection: Connection, out: TextIO, settings: Settings) -> None:
    for record in _records(connection):
        print(json.dumps(record), file=out)


def write_csv(connection: Connection, out: TextIO, settings: Settings) -> None:
    rows = SafeCsv(
        out, ["model", "stream", "origin", *(field.name for field in fields(WindowResult))]
    )
    for record in _records(connection):
        rows.write(
            record
            | {name: json.dumps(each) for name, each in record.items() if isinstance(each, dict)}
        )


def write_openmetrics(connection: Connection, out: TextIO, settings: Settings) -> None:
    # Imported here, so that `monitor --help` does not load prometheus_client.
    from monitor.reporting.openmetrics import write_gauges

    write_gauges(connection, out, settings)


WRITERS: Mapping[str, Callable[[Connection, TextIO, Settings], None]] = {
    "jsonl": write_jsonl,
    "csv": write_csv,
    "openmetrics": write_openmetrics,
}
