"""Formats window results as text, tables, JSON and CSV."""

import csv
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TextIO

from tabulate import tabulate

from alerts.rules.class_drops import shortfall_to_fire
from monitor.common.escaping import as_cell, one_line
from monitor.config.settings import MIN_IMAGES
from storage.records import WindowResult, iso_time, why_unknown

NOTHING = "-"
WINDOW_HEADERS = ("estimate", "90% interval", "SimCLR top-1")
MEAN_HEADERS = ("balanced accuracy", "macro F1")
OPTIONAL_HEADERS = ("SimCLR top-1", *MEAN_HEADERS)
"""Columns that some models and estimators have no figure for."""


def percent(ratio: float | None) -> str:
    return NOTHING if ratio is None else f"{ratio:.1%}"


def interval(lower: float | None, upper: float | None) -> str:
    return NOTHING if lower is None else f"{percent(lower)} to {percent(upper)}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def window_cells(result: WindowResult | None) -> tuple[str, str, str]:
    """A window's cells for the columns in `WINDOW_HEADERS`."""
    if result is None or result.estimated_accuracy is None:
        return ("too few images" if result else NOTHING, NOTHING, NOTHING)
    # Where it does not track accuracy it is often near 0, which would read as an outage.
    top1 = percent(result.contrastive_accuracy if result.top1_tracks_accuracy else None)
    if reason := why_unknown(result):
        return (f"unknown ({reason})", NOTHING, top1)
    return (percent(result.estimated_accuracy), interval(result.lower, result.upper), top1)


def mean_cells(result: WindowResult | None) -> tuple[str, str]:
    """A window's cells for the columns in `MEAN_HEADERS`."""
    if result is None or why_unknown(result):
        return (NOTHING, NOTHING)
    return (percent(result.balanced_accuracy), percent(result.macro_f1))


def describe_window(result: WindowResult) -> str:
    counts = f"{result.images} images, {result.unreadable} unreadable"
    counts += " (late, so only history)" if result.late else ""
    if result.estimated_accuracy is None:
        return f"{counts}: no estimate from under {MIN_IMAGES}"
    estimate, ends, top1 = window_cells(result)
    text = f"{counts}: accuracy {estimate}"
    text += "" if ends == NOTHING else f" ({ends})"
    text += "" if top1 == NOTHING else f", SimCLR top-1 {top1}"
    return text + _weakest_class(result)


def _weakest_class(result: WindowResult) -> str:
    """Names the figure that is furthest under its reference, if chance does not explain it."""
    classes: Mapping[str, Mapping[str, Any]] = result.classes
    shortfalls = [
        (shortfall, name, figure)
        for name, each in classes.items()
        for figure in ("recall", "precision")
        if (shortfall := each.get(f"{figure}_shortfall")) is not None
    ]
    if not shortfalls or max(shortfalls)[0] < shortfall_to_fire(len(classes)):
        return ""
    _, name, figure = max(shortfalls)
    each = classes[name]
    pooled = f" over {each['windows']} windows" if each["windows"] > 1 else ""
    return (
        f"; {figure} of {name!r} is {percent(each[figure])}{pooled}, "
        f"against a reference of {percent(each[f'reference_{figure}'])}"
    )


def window_record(result: WindowResult) -> dict[str, Any]:
    classes = {name: _with_iso_times(each) for name, each in result.classes.items()}
    return _with_iso_times(vars(result)) | {"classes": classes}


def _with_iso_times(record: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: iso_time(value) if name.endswith("_at") and value is not None else value
        for name, value in record.items()
    }


def table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], optional: Collection[str] = ()
) -> str:
    """A column that is named in `optional` is left out if it has `NOTHING` in every row."""
    cells = [[one_line(each) if isinstance(each, str) else each for each in row] for row in rows]
    empty = {
        at
        for at, header in enumerate(headers)
        if header in optional and all(row[at] == NOTHING for row in cells)
    }
    head, *body = (
        [cell for at, cell in enumerate(row) if at not in empty]
        for row in (map(one_line, headers), *cells)
    )
    return tabulate(body, list(map(str, head)), disable_numparse=True)


class SafeCsv:
    """Writes CSV, escaping any text that a spreadsheet would run as a formula."""

    def __init__(self, file: TextIO, columns: Sequence[str]) -> None:
        self._writer = csv.DictWriter(file, columns, extrasaction="ignore")
        self._writer.writeheader()

    def write(self, row: Mapping[str, object]) -> None:
        self._writer.writerow({column: _as_text(value) for column, value in row.items()})


def _as_text(value: object) -> object:
    return as_cell(value) if isinstance(value, str) else value
