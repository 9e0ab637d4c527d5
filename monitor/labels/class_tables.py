"""Formats the figures by class that late labels give, as tables for a terminal."""

import heapq
from collections.abc import Iterator, Mapping
from typing import Any

from monitor.reporting.class_tables import shown_name
from monitor.reporting.tables import percent, table
from storage.records import LabelFigures, LabelResult

MOST_CLASSES = 20
MOST_COLUMNS = 10
"""With more classes, a list of the commonest mistakes takes the place of the confusion matrix."""


def class_tables(result: LabelResult) -> Iterator[str]:
    """Paragraphs on the random sample, and on all labels if there are any others."""
    if result.measured_figures and result.combined_figures:
        yield f"The random sample of {result.sampled}, with 90% intervals:"
        yield from _tables(result.measured_figures, result.combined_figures)
    if result.labelled_figures and result.labelled > result.sampled:
        yield f"All {result.labelled} labels, however they were chosen, with 90% intervals:"
        yield from _tables(result.labelled_figures)


def _tables(measured: LabelFigures, combined: LabelFigures | None = None) -> Iterator[str]:
    kinds = {"measured": measured} | ({"combined": combined} if combined else {})
    columns = [(kind, figure) for figure in ("recall", "precision") for kind in kinds]
    shown = _most_telling(measured)
    rows = [
        [name, round(measured["classes"][name]["true_images"])]
        + [_cell(kinds[kind]["classes"][name], figure) for kind, figure in columns]
        for name in shown
    ]
    yield table(["class", "labels", *map(" ".join, columns)], rows)
    if hidden := len(measured["classes"]) - len(shown):
        yield f"{hidden} more classes have fewer errors or labels; --json gives them all."
    labelled = sum(each["recall"] is not None for each in measured["classes"].values())
    classes = len(measured["classes"])
    caveat = f" (only {labelled} of {classes} classes have labels)" if labelled < classes else ""
    yield "\n".join(
        f"{kind}: balanced accuracy {percent(each['balanced_accuracy'])}, "
        f"macro F1 {percent(each['macro_f1'])}{caveat}"
        for kind, each in kinds.items()
    )
    if confusion := _confusion(combined or measured):
        whose = "Combined counts of all images sampled from" if combined else "Counts of labels"
        yield f"{whose}:\n{confusion}"


def _most_telling(figures: LabelFigures) -> list[str]:
    """Every class, or those with the most errors and then the most labels."""
    classes = figures["classes"]
    if len(classes) <= MOST_CLASSES:
        return list(classes)

    def errors_and_labels(name: str) -> tuple[int, float]:
        each = classes[name]
        right = each["true_images"] * (each["recall"] or 0)
        return round(each["true_images"] + each["images"] - 2 * right), each["true_images"]

    return heapq.nlargest(MOST_CLASSES, classes, key=errors_and_labels)


def _cell(figures: Mapping[str, Any], name: str) -> str:
    if figures[name] is None:
        return "no labels"
    lower, upper = figures[f"{name}_lower"], figures[f"{name}_upper"]
    return f"{percent(figures[name])} ({100 * lower:.0f} to {100 * upper:.0f})"


def _confusion(figures: LabelFigures) -> str:
    names, rows = list(figures["classes"]), figures["confusion"].items()
    if len(names) <= MOST_COLUMNS:
        cells = [
            [shown_name(true), *(round(row[name]) if name in row else "-" for name in names)]
            for true, row in rows
        ]
        return table(["true \\ predicted", *names], cells)
    mistakes = [
        (shown_name(true), predicted, round(count))
        for true, row in rows
        for predicted, count in row.items()
        if predicted != true and round(count)
    ]
    commonest = heapq.nlargest(MOST_COLUMNS, mistakes, key=lambda each: each[2])
    return table(["true", "mistaken for", "images"], commonest) if commonest else ""
