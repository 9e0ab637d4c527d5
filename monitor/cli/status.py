"""`monitor status` shows each stream's latest estimate and its alerts."""

import json
import time
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from monitor.cli import options
from monitor.config.loading import Flags, load_settings
from monitor.reporting.class_tables import FEW_CLASSES, FEW_ROWS, class_rows, class_table
from monitor.reporting.snapshot import Snapshot, take_snapshot
from monitor.reporting.tables import (
    MEAN_HEADERS,
    OPTIONAL_HEADERS,
    WINDOW_HEADERS,
    mean_cells,
    percent,
    table,
    window_cells,
    window_record,
)
from storage.database import Database
from storage.history import list_streams
from storage.records import Stream, why_unknown

NAME_HEADERS = ("model", "stream", "origin")
HEADERS = (
    *(*NAME_HEADERS, "windows", "images", "unreadable", "left out"),
    *(*WINDOW_HEADERS, "reference", *MEAN_HEADERS, "age", "firing"),
)


@click.command("status")
@options.database
@options.as_json
@click.option(
    "--per-class", is_flag=True, help="Show every class of every stream. JSON always has them."
)
def command(config: Path | None, db: str | None, as_json: bool, per_class: bool) -> None:
    """Show each stream's latest estimate and its alerts."""
    url = load_settings(Flags(config=config, db=db)).db
    with Database(url, create=False) as database, database.reading() as connection:
        snapshots = (take_snapshot(connection, stream) for stream in list_streams(connection))
        lines = (
            [json.dumps(_record(x)) for x in snapshots]
            if as_json
            else [_tables(snapshots, per_class)]
        )
    for line in lines:
        click.echo(line)


def _tables(snapshots: Iterable[Snapshot], per_class: bool) -> str:
    rows, by_class, classes = [], [], 0
    for snapshot in snapshots:
        rows.append(_row(snapshot))
        if latest := snapshot.last_estimate:
            classes += len(latest.classes)
            if per_class or len(latest.classes) <= FEW_CLASSES:
                by_class += class_rows(latest, *_names(snapshot.stream), dated=True)
    if not per_class and len(by_class) > FEW_ROWS:
        by_class = []
    parts = [table(HEADERS, rows, OPTIONAL_HEADERS)]
    if by_class:
        parts.append(class_table(NAME_HEADERS, by_class))
    if len(by_class) < classes:
        parts.append("--per-class shows every class of every stream.")
    return "\n\n".join(parts)


def _names(stream: Stream) -> tuple[str, str, str]:
    return stream.model, stream.stream, f"{stream.origin} {stream.backfill_bundle[:8]}"


def _firing(snapshot: Snapshot) -> list[str]:
    return [rule for rule, state in snapshot.alerts.items() if state.announced]


def _left_out(stream: Stream) -> str:
    counts = {"skipped": stream.skipped, "lost": stream.lost}
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count) or "-"


def _record(snapshot: Snapshot) -> dict[str, Any]:
    stream, latest = snapshot.stream, snapshot.last_estimate
    return {
        "model": stream.model,
        "stream": stream.stream,
        "origin": stream.origin,
        "windows": stream.windows,
        "images": stream.scored,
        "unreadable": stream.unreadable,
        "skipped": stream.skipped,
        "lost": stream.lost,
        "latest": window_record(latest) if latest else None,
        "unknown": why_unknown(latest) if latest else None,
        "firing": _firing(snapshot),
    }


def _row(snapshot: Snapshot) -> tuple[object, ...]:
    stream, latest = snapshot.stream, snapshot.last_estimate or snapshot.last_window
    return (
        *_names(stream),
        *(stream.windows, stream.scored, stream.unreadable, _left_out(snapshot.stream)),
        *window_cells(latest),
        percent(latest.reference_accuracy if latest else None),
        *mean_cells(latest),
        timedelta(seconds=max(0, round(time.time() - latest.last_image_at))) if latest else "-",
        ", ".join(_firing(snapshot)) or "-",
    )
