"""The error of each class's recall and precision, beside NannyML's CBPE, in points."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from benchmarks.accuracy.report import markdown, points
from benchmarks.field import windows
from benchmarks.field.judged import Judged
from benchmarks.field.nannyml_figures import COMPARED

COMMON_IMAGES, RARE_IMAGES = 50, 10


class Figure(NamedTuple):
    """One class's recall or precision in one window."""

    truth: float
    estimate: float
    lower: float
    upper: float
    by_cbpe: float | None


def figures_of(judged: Judged, name: str, cbpe: np.ndarray | None) -> Iterator[Figure]:
    """Of the rare class where there is one, and else of each class that has enough images."""
    record, axis = judged.record, ("precision", "recall").index(name)
    classes: list[Mapping[str, Any]] = list(judged.result.classes.values())
    members = (record.predicted, record.labels)[axis]
    for label in [1] if record.rare else range(len(classes)):
        if np.sum(rows := members == label) >= (RARE_IMAGES if record.rare else COMMON_IMAGES):
            each = classes[label]
            yield Figure(
                float(np.mean(record.predicted[rows] == record.labels[rows])),
                *(each[name], each[f"{name}_lower"], each[f"{name}_upper"]),
                None if cbpe is None else cbpe[label, label] / max(cbpe.sum(axis)[label], 1e-9),
            )


def class_report(judged: Sequence[Judged], cbpe: Sequence[np.ndarray | None]) -> str:
    """`cbpe` is empty, or goes with `judged`. Only windows that it estimated are then used."""
    groups = defaultdict[tuple[str, ...], list[Figure]](list)
    for each, matrix in zip_longest(judged, cbpe):
        record = each.record
        if record.condition in COMPARED and not record.local and (matrix is not None or not cbpe):
            for name in ("recall", "precision"):
                figures = list(figures_of(each, name, matrix))
                groups[record.condition, "all", name] += figures
                if record.condition in (windows.TARGET, windows.RARE):
                    groups[record.condition, record.suite, name] += figures
    rows = [
        (
            *key,
            str(len(figures)),
            points(fmean(abs(x.estimate - x.truth) for x in figures)),
            points(fmean(abs((x.by_cbpe or 0) - x.truth) for x in figures)) if cbpe else "",
            f"{fmean(x.lower <= x.truth <= x.upper for x in figures):.0%}",
            points(float(np.median([x.upper - x.lower for x in figures])) / 2),
        )
        for key, figures in sorted(groups.items())
        if figures
    ]
    headers = ("windows", "suite", "figure", "count", "error", "CBPE's", "coverage", "half-width")
    return markdown(headers, rows)
