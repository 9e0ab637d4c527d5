"""Formats window results as text, tables, JSON and CSV."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from tabulate import tabulate

from monitor.common.escaping import as_cell, one_line
from monitor.config.settings import MIN_IMAGES
from storage.records import WindowResult, iso_time, why_unknown

WINDOW_HEADERS = ("estimate", "90% interval", "SimCLR top-1")


def percent(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.1%}"


def window_cells(result: WindowResult | None) -> tuple[str, str, str]:
    """A window's cells for the columns in `WINDOW_HEADERS`."""
    if result is None or result.estimated_accuracy is None:
        return ("too few images" if result else "-", "-", "-")
    if reason := why_unknown(result):
        return (f"unknown ({reason})", "-", percent(result.contrastive_accuracy))
    return (
        percent(result.estimated_accuracy),
        f"{percent(result.lower)} to {percent(result.upper)}",
        percent(result.contrastive_accuracy),
    )


def describe_window(result: WindowResult) -> str:
    counts = f"{result.images} images, {result.unreadable} unreadable"
    counts += " (late, so only history)" if result.late else ""
    if result.estimated_accuracy is None:
        return f"{counts}: no estimate from under {MIN_IMAGES}"
    if reason := why_unknown(result):
        top1 = percent(result.contrastive_accuracy)
        return f"{counts}: accuracy unknown ({reason}), SimCLR top-1 {top1}"
    return "{}: accuracy {} ({}), SimCLR top-1 {}".format(counts, *window_cells(result))


def window_record(result: WindowResult) -> dict[str, Any]:
    return {
        name: iso_time(value) if name.endswith("_at") else value
        for name, value in vars(result).items()
    }


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[one_line(each) if isinstance(each, str) else each for each in row] for row in rows]
    return tabulate(cells, headers, disable_numparse=True)


class SafeCsv:
    """Writes CSV, escaping any text that a spreadsheet would run as a formula."""

    def __init__(self, file: TextIO, columns: Sequence[str]) -> None:
        self._writer = csv.DictWriter(file, columns, extrasaction="ignore")
        self._writer.writeheader()

    def write(self, row: Mapping[str, object]) -> None:
        self._writer.writerow({column: _as_text(value) for column, value in row.items()})


def _as_text(value: object) -> object:
    return as_cell(value) if isinstance(value, str) else value
