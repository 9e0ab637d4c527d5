"""`monitor label` imports late labels, and prints the accuracy that they measure."""

from pathlib import Path

import click

from monitor.cli import options
from monitor.config.loading import Flags, load_settings
from monitor.reporting.histories import select_histories
from monitor.reporting.tables import percent, table
from storage.database import Database
from storage.records import LabelResult, Stream

HEADERS = (
    *("model", "stream", "origin", "labels", "measured"),
    *("random sample", "measured", "estimated", "combined", "90% interval", "bundle"),
)


@click.command("label")
@options.database
@options.history
@click.argument("file", metavar="FILE.csv", type=options.PATH)
def command(
    config: Path | None, db: str | None, model: str | None, stream: str | None, file: Path
) -> None:
    """Take labels for scored images: a filled-in sample, or a CSV of path and label."""
    from monitor.labels.importing import import_labels

    with Database(load_settings(Flags(config=config, db=db)).db, create=False) as database:
        results = import_labels(database, file, select_histories(database, model, stream))
    click.echo(table(HEADERS, (_row(*each) for each in results)))
    for history, result in results:
        name = f"{history.model}/{history.stream}"
        if result.awaited:
            click.echo(f"{name}: its sample counts once the other {result.awaited} have labels")
        elif not result.sampled:
            click.echo(f"{name}: only labels for a `monitor sample` give a combined figure")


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
