"""`monitor status` shows each stream's latest estimate and its alerts."""

import json
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from monitor.cli import options
from monitor.config.loading import Flags, load_settings
from monitor.reporting.snapshot import Snapshot, take_snapshot
from monitor.reporting.tables import WINDOW_HEADERS, percent, table, window_cells, window_record
from storage.database import Database
from storage.history import list_streams
from storage.records import Stream, why_unknown

HEADERS = (
    *("model", "stream", "origin", "windows", "images", "unreadable", "left out"),
    *(*WINDOW_HEADERS, "reference", "age", "firing"),
)


@click.command("status")
@options.database
@options.as_json
def command(config: Path | None, db: str | None, as_json: bool) -> None:
    """Show each stream's latest estimate and its alerts."""
    url = load_settings(Flags(config=config, db=db)).db
    with Database(url, create=False) as database, database.reading() as connection:
        snapshots = [take_snapshot(connection, stream) for stream in list_streams(connection)]
    if as_json:
        for snapshot in snapshots:
            click.echo(json.dumps(_record(snapshot)))
    else:
        click.echo(table(HEADERS, map(_row, snapshots)))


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
        *(stream.model, stream.stream, f"{stream.origin} {stream.backfill_bundle[:8]}"),
        *(stream.windows, stream.scored, stream.unreadable, _left_out(snapshot.stream)),
        *window_cells(latest),
        percent(latest.reference_accuracy if latest else None),
        timedelta(seconds=max(0, round(time.time() - latest.last_image_at))) if latest else "-",
        ", ".join(_firing(snapshot)) or "-",
    )
