"""`monitor export` prints every stored window."""

import sys
from pathlib import Path

import click

from monitor.cli import options
from monitor.config.loading import Flags, load_settings
from monitor.reporting.export import WRITERS
from storage.database import Database


@click.command("export")
@options.database
@click.option(
    "--format",
    "kind",
    type=click.Choice(list(WRITERS), case_sensitive=False),
    default="jsonl",
    show_default=True,
)
def command(config: Path | None, db: str | None, kind: str) -> None:
    """Print every stored window."""
    settings = load_settings(Flags(config=config, db=db))
    with Database(settings.db, create=False) as database, database.reading() as connection:
        WRITERS[kind](connection, sys.stdout, settings)
