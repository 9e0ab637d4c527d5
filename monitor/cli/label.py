"""`monitor label` imports late labels, and prints the figures that they measure."""

import json
from pathlib import Path

import click

from monitor.cli import options
from monitor.common.escaping import one_line
from monitor.config.loading import Flags, load_settings
from monitor.reporting.histories import select_histories
from monitor.reporting.tables import percent, table
from storage.database import Database
from storage.records import LabelResult, Stream, iso_time

HEADERS = (
    *("model", "stream", "origin", "labels", "measured"),
    *("random sample", "measured", "estimated", "combined", "90% interval", "bundle"),
)


@click.command("label")
@options.database
@options.history
@options.as_json
@click.argument("file", metavar="FILE.csv", type=options.PATH)
def command(
    config: Path | None,
    db: str | None,
    model: str | None,
    stream: str | None,
    as_json: bool,
    file: Path,
) -> None:
    """Take labels for scored images: a filled-in sample, or a CSV of path and label."""
    from monitor.labels.class_tables import class_tables
    from monitor.labels.importing import import_labels

    with Database(load_settings(Flags(config=config, db=db)).db, create=False) as database:
        results = import_labels(database, file, select_histories(database, model, stream))
    if as_json:
        for each in results:
            click.echo(json.dumps(_record(*each)))
        return
    click.echo(table(HEADERS, (_row(*each) for each in results)))
    for history, result in results:
        name = f"{history.model}/{history.stream}"
        if result.awaited:
            click.echo(f"{name}: its sample counts once the other {result.awaited} have labels")
        elif not result.sampled:
            click.echo(f"{name}: only labels for a `monitor sample` give a combined figure")
    for history, result in results:
        title = one_line(f"{history.model}/{history.stream} ({history.origin})")
        click.echo("\n\n".join([f"\n{title}, bundle {result.bundle[:8]}", *class_tables(result)]))


def _record(stream: Stream, result: LabelResult) -> dict[str, object]:
    figures = {
        name: iso_time(value) if name.endswith("_at") and value is not None else value
        for name, value in vars(result).items()
    }
    return {"model": stream.model, "stream": stream.stream, "origin": stream.origin, **figures}


def _row(stream: Stream, result: LabelResult) -> tuple[object, ...]:
    return (
        *(stream.model, stream.stream, stream.origin),
        *(result.labelled, percent(result.labelled_accuracy), result.sampled or "-"),
        *map(
            percent, (result.measured_accuracy, result.estimated_accuracy, result.combined_accuracy)
        ),
        f"{percent(result.lower)} to {percent(result.upper)}" if result.sampled else "-",
        result.bundle[:8],
    )
