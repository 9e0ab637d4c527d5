"""`monitor sample` prints a random sample of scored images to label."""

import random
import sys
from pathlib import Path

import click

from monitor.cli import options
from monitor.common.errors import MonitorError
from monitor.config.loading import Flags, load_settings
from monitor.reporting.histories import select_histories
from monitor.reporting.tables import SafeCsv
from storage.database import Database


@click.command("sample")
@options.database
@options.history
@click.option(
    "-n",
    "--size",
    type=click.IntRange(10, 100_000),
    default=50,
    show_default=True,
    help="For each stream.",
)
@options.time_range
@click.option("--backfill", is_flag=True, help="From the newest backfill, not the live history.")
def command(
    config: Path | None,
    db: str | None,
    model: str | None,
    stream: str | None,
    size: int,
    timezone: str | None,
    since: str | None,
    until: str | None,
    backfill: bool,
) -> None:
    """Print a random sample of scored images, as a CSV to fill in for `monitor label`."""
    from monitor.config.times import parse_range
    from monitor.labels.drawing import draw
    from monitor.labels.matching import sample_id

    _, start, end = parse_range(timezone, since, until)
    with Database(load_settings(Flags(config=config, db=db)).db, create=False) as database:
        histories = [each for each in select_histories(database, model, stream) if each.scored]
        histories = [each for each in histories if each.origin != "live" or not backfill]
        # Keep one history for each stream: the live one, or else the newest backfill.
        histories.sort(key=lambda each: (each.origin == "live", each.id))
        chosen = {(each.model, each.stream): each for each in histories}.values()
        drawn = [
            (each, image)
            for each in chosen
            for image in draw(database, each, size, (start, end), random.Random())
        ]
    if not drawn:
        raise MonitorError("no window in that range has an estimate, and its images' rows kept")
    rows = SafeCsv(sys.stdout, ("id", "model", "stream", "path", "label"))
    for history, image in drawn:
        label = "none" if image.label == "" else image.label
        # The prediction is left out, since it would sway whoever labels the image.
        rows.write({**vars(history), "id": sample_id(image), "path": image.key, "label": label})
