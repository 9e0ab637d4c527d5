"""Scoring archives into a history of their own, which pages nobody and moves no gauge."""

from collections.abc import Sequence
from dataclasses import dataclass

from monitor.consumption import Consumption
from monitor.progress import progress_bar
from monitor.scorer import Scorer
from monitor.settings import WindowSettings
from monitor.sources.item import Item
from monitor.windowing import split_into_windows
from storage import history
from storage.database import Database


@dataclass(frozen=True)
class Added:
    windows: int
    scored: int
    unreadable: int
    already_done: int


def backfill(
    database: Database,
    scorer: Scorer,
    names: tuple[str, str],
    items: Sequence[Item],
    windows: WindowSettings,
) -> Added:
    """`names` are the model and the stream. Each window is committed whole, so a run can resume."""
    with database.writing() as connection:
        before = after = history.ensure_stream(connection, *names, scorer.bundle.id)
    with database.claim(before):
        consumption = Consumption(database, before)
        new = _in_time_order(consumption.new(items), windows)
        with progress_bar("Backfilling", len(new), "image") as bar:
            for window in split_into_windows(scorer.measure(new), windows):
                scored = scorer.score(window)
                with database.writing() as connection:
                    after = consumption.store(connection, window, scored)
                bar.update(len(window))
    return Added(
        after.windows - before.windows,
        after.scored - before.scored,
        after.unreadable - before.unreadable,
        len(items) - len(new),
    )


def _in_time_order(items: list[Item], windows: WindowSettings) -> list[Item]:
    ordered = sorted(items, key=lambda item: item.made_at)
    if windows.by == "folder":
        ordered.sort(key=lambda item: item.folder)
    return ordered
