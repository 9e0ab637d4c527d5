"""`monitor backfill`"""

from pathlib import Path
from typing import Any

import click

from monitor.cli import options
from monitor.config import Flags, load_settings
from monitor.errors import MonitorError
from monitor.sources.files import list_images
from storage.database import Database


@click.command("backfill")
@options.database
@options.stream
@options.paths
def command(paths: tuple[Path, ...], **flags: Any) -> None:
    """Score archived folders into the database. It pages nobody, and resumes if it is stopped."""
    settings = load_settings(Flags(**flags))
    streams = [
        (name, stream) for name, model in settings.models.items() for stream in model.streams
    ]
    if not streams:
        raise MonitorError("no model to score with: pass --bundle, or write monitor.toml")
    if len(streams) > 1:
        choices = ", ".join(map("/".join, streams))
        raise MonitorError(f"choose one of {choices} with --model and --stream")
    name, stream = streams[0]
    model = settings.models[name]
    items = list_images(paths, absolute=True)

    from monitor.backfill import backfill
    from monitor.bundle.bundle import load_bundle
    from monitor.scorer import Scorer

    scorer = Scorer(load_bundle(model.bundle, model.code), settings.device, model.estimator)
    with Database(settings.db) as database:
        added = backfill(database, scorer, (name, stream), items, model.streams[stream].window)
    click.echo(
        f"Added {added.windows} windows to {name}/{stream}: {added.scored} images scored, "
        f"{added.unreadable} unreadable, {added.already_done} done before"
    )
