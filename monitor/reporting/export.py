"""Stored windows, in formats that other programs read."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from typing import Any, TextIO

from sqlalchemy import Connection

from monitor.reporting.gauges import WINDOW_GAUGES
from monitor.reporting.tables import SafeCsv, window_record
from storage.history import all_windows, list_streams
from storage.records import WindowResult


def _records(connection: Connection) -> Iterator[dict[str, Any]]:
    for stream in list_streams(connection):
        names = {"model": stream.model, "stream": stream.stream, "origin": stream.origin}
        for window in all_windows(connection, stream):
            yield names | window_record(window)


def write_jsonl(connection: Connection, out: TextIO) -> None:
    for record in _records(connection):
        print(json.dumps(record), file=out)


def write_csv(connection: Connection, out: TextIO) -> None:
    rows = SafeCsv(
        out, ["model", "stream", "origin", *(field.name for field in fields(WindowResult))]
    )
    for record in _records(connection):
        rows.write(
            record
            | {name: json.dumps(each) for name, each in record.items() if isinstance(each, dict)}
        )


def write_openmetrics(connection: Connection, out: TextIO) -> None:
    """For `promtool tsdb create-blocks-from openmetrics`, which drops samples out of order."""
    for gauge in WINDOW_GAUGES:
        print(f"# HELP {gauge.name} {gauge.help}\n# TYPE {gauge.name} gauge", file=out)
        for stream in list_streams(connection):
            labels = {"model": stream.model, "stream": stream.stream}
            if stream.backfill_bundle:
                labels |= {"origin": stream.origin, "bundle": stream.backfill_bundle}
            # For printable names, JSON's escapes are those of OpenMetrics.
            series = ",".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in labels.items())
            last = -1
            for window in all_windows(connection, stream):
                if (value := getattr(window, gauge.field)) is not None:
                    # A series takes one sample a millisecond; copied files often share a time.
                    last = max(last + 2, round(window.last_image_at * 1000))
                    print(f"{gauge.name}{{{series}}} {value} {last / 1000:.3f}", file=out)
    print("# EOF", file=out)


WRITERS: Mapping[str, Callable[[Connection, TextIO], None]] = {
    "jsonl": write_jsonl,
    "csv": write_csv,
    "openmetrics": write_openmetrics,
}
