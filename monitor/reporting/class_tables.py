"""Formats a window's figures by class, and its confusion matrix, as tables."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from monitor.reporting.tables import NOTHING, interval, percent, table
from storage.records import NO_CLASS_NAME, WindowResult, iso_time, why_unknown

Row = tuple[object, ...]

FEW_CLASSES, FEW_ROWS = 20, 60
"""Without `--per-class`, a table by class is shown only if it is within both."""
MOST_CLASSES_IN_MATRIX = 10
FIGURE_HEADERS = (
    *("recall", "90% interval", "reference", "precision", "90% interval", "reference"),
    *("windows pooled", "since"),
)


def shown_name(true_class: str) -> str:
    return "(no class)" if true_class == NO_CLASS_NAME else true_class


def class_rows(result: WindowResult, *keys: object, dated: bool = False) -> list[Row]:
    """Returns a row for each class, which starts with `keys`."""
    return [
        (
            *(*keys, name, figures["images"], percent(figures["images"] / result.images)),
            *_figure_cells(figures, bool(why_unknown(result)), dated),
        )
        for name, figures in result.classes.items()
    ]


def class_table(key_headers: Sequence[str], rows: Sequence[Row]) -> str:
    headers = (*key_headers, "class", "predicted", "share", *FIGURE_HEADERS)
    return table(headers, rows, optional=FIGURE_HEADERS)


def _figure_cells(figures: Mapping[str, Any], unknown: bool, dated: bool) -> list[object]:
    # A window from before schema 0006 has a precision, under another name, and no more.
    figures = {"precision": figures["estimated_accuracy"], **figures}
    cells: list[object] = []
    for name in ("recall", "precision"):
        ends = interval(figures.get(f"{name}_lower"), figures.get(f"{name}_upper"))
        cells += ("unknown", NOTHING) if unknown else (percent(figures.get(name)), ends)
        cells.append(percent(figures.get(f"reference_{name}")))
    since = figures.get("first_image_at") if dated else None
    return [*cells, figures.get("windows") or NOTHING, iso_time(since) if since else NOTHING]


class ConfusionSum:
    """Adds up the expected confusion matrices of windows."""

    def __init__(self) -> None:
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.windows = 0

    def add(self, result: WindowResult) -> None:
        self.windows += bool(result.confusion)
        for true, row in result.confusion.items():
            self.counts[true].update(row)

    def as_table(self, classes: Sequence[str]) -> str:
        rows = (
            (shown_name(true), *(f"{row[x]:.0f}" for x in classes))
            for true, row in self.counts.items()
        )
        return table(("true \\ predicted", *classes), rows)
