"""`monitor backfill` scores past images into the database."""

from typing import TYPE_CHECKING, Any

import click

from monitor.cli import options
from monitor.common.errors import MonitorError
from monitor.common.logs import set_up_logging
from monitor.config.loading import Flags, load_settings
from monitor.config.settings import DEFAULT_FPS, MAX_FPS, Settings
from monitor.reporting.tables import counted
from storage.database import Database
from storage.history import all_windows

if TYPE_CHECKING:
    from monitor.backfill.run import Added

CLUSTER_PATIENCE_SECONDS = 300


@click.command("backfill")
@options.database
@options.stream
@click.option(
    "--time-from",
    multiple=True,
    default=["mtime"],
    metavar="WAY",
    help="mtime, exif, or a pattern in the path such as %Y/%m/%d/%H%M%S. "
    "Repeat it to fall back on another.  [default: mtime]",
)
@options.time_range
@click.option(
    "--fps",
    type=click.FloatRange(0, MAX_FPS, min_open=True),
    help=f"Frames to take from each second of video.  [default: {DEFAULT_FPS}]",
)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
def command(
    paths: tuple[str, ...],
    time_from: tuple[str, ...],
    timezone: str | None,
    since: str | None,
    until: str | None,
    fps: float | None,
    **flags: Any,
) -> None:
    """Score folders, tar, zip, video and URLs into the database.

    It pages nobody, and resumes if it is stopped.
    """
    from monitor.backfill.dating import Dating
    from monitor.backfill.listing import check_paths, list_all
    from monitor.config.times import parse_range
    from monitor.sources.archives.containers import Opener

    settings = load_settings(Flags(**flags))
    set_up_logging(settings.log_format)
    model, stream = _only_stream(settings)
    chosen = settings.models[model].streams[stream]
    dating = Dating(time_from, *parse_range(timezone, since, until))
    check_paths(paths)
    opener = Opener(fps or (chosen.video.fps if chosen.video else DEFAULT_FPS), dating.zone)

    from monitor.backfill.run import Backfill
    from monitor.backfill.summary import summarise
    from monitor.cluster.open_scorer import open_scorer
    from monitor.config.alert_rules import policy_for
    from monitor.windows.judged_classes import with_judged_classes

    with (
        open_scorer(settings, settings.models[model], CLUSTER_PATIENCE_SECONDS) as scorer,
        Database(settings.db) as database,
    ):
        judged = with_judged_classes(model, settings.models[model], scorer.facts.classes)
        backfill = Backfill(database, scorer, model, stream, chosen, dating, settings.thumbnails)
        for number, added in enumerate(backfill.run(list_all(paths, opener))):
            if number:
                click.echo()
            click.echo(_describe(added))
            with database.reading() as connection:
                windows = all_windows(connection, added.stream, dating.since, dating.until)
                click.echo(summarise(windows, policy_for(judged.streams[stream])))


def _only_stream(settings: Settings) -> tuple[str, str]:
    streams = [(name, each) for name, model in settings.models.items() for each in model.streams]
    if not streams:
        raise MonitorError("no model to score with: pass --bundle, or write monitor.toml")
    if len(streams) > 1:
        choices = ", ".join(map("/".join, streams))
        raise MonitorError(f"choose one of {choices} with --model and --stream")
    return streams[0]


def _describe(added: "Added") -> str:
    left_out = "".join(f", {count} {reason}" for reason, count in added.left_out.items())
    return (
        f"Added {counted(added.windows, 'window')} to {added.stream.model}/{added.stream.stream}: "
        f"{added.scored} images scored, {added.unreadable} unreadable{left_out}"
    )
