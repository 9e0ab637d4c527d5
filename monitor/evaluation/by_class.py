"""Compares a stream's estimated figures by class with the true ones, on labelled windows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import fields
from statistics import fmean
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from monitor.estimators.classes.counts import Tally, Vector
from monitor.evaluation.assessment import Outcome, Quality
from monitor.inference.signals import Labelled
from monitor.reporting.class_tables import ConfusionSum
from monitor.windows.confusion_table import confusion_by_name
from storage.records import WindowResult, why_unknown

FIGURES = ("recall", "precision")
MEANS = ("balanced_accuracy", "macro_f1")


def compare_classes(
    names: Sequence[str], windows: Iterable[tuple[WindowResult, Labelled]]
) -> dict[str, Any]:
    """Takes one stream's windows in the order in which they were scored."""
    comparison = _Comparison(names)
    for result, images in windows:
        comparison.add(result, images)
    return comparison.record()


class _Comparison:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._true = csr_array((len(names) + 1, len(names)), dtype=int)
        self._estimated = ConfusionSum()
        self._earlier: list[Tally] = []
        """The true counts of the windows that later ones are pooled with, newest first."""
        self._truths: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._outcomes: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
        self._means: dict[str, list[tuple[float, float]]] = {name: [] for name in MEANS}

    def add(self, result: WindowResult, images: Labelled) -> None:
        cells = (images.labels, images.signals.predicted)
        confusion = csr_array((np.ones(len(images), int), cells), self._true.shape)
        self._true += confusion
        self._estimated.add(result)
        tallies = [Tally.of(confusion), *self._earlier]
        spans = np.array([each["windows"] or 1 for each in result.classes.values()])
        truths = _true_figures(tallies, spans)
        if not why_unknown(result):
            self._earlier = tallies
        for figure in FIGURES:
            for name, truth in zip(self._names, truths[figure].tolist(), strict=True):
                if not np.isnan(truth):
                    self._compare(result, name, figure, truth)
        for name, of_classes in zip(MEANS, (truths["recall"], truths["f1"]), strict=True):
            if (estimate := getattr(result, name)) is not None:
                self._means[name].append((float(np.nanmean(of_classes)), estimate))

    def _compare(self, result: WindowResult, name: str, figure: str, truth: float) -> None:
        figures: Any = result.classes[name]
        self._truths[name, figure].append(truth)
        if (estimate := figures[figure]) is not None:
            ends = figures[f"{figure}_lower"], figures[f"{figure}_upper"]
            self._outcomes[name, figure].append(
                Outcome(truth, estimate, *ends, result.out_of_range)
            )

    def record(self) -> dict[str, Any]:
        classes = {
            name: {"true_images": images} | {each: self._quality(name, each) for each in FIGURES}
            for name, images in zip(self._names, Tally.of(self._true).true.tolist(), strict=True)
        }
        confusion = {
            "true": confusion_by_name(self._true, self._names),
            "estimate": confusion_by_name(self._estimated_matrix(), self._names),
        }
        means = {name: _mean_record(pairs) for name, pairs in self._means.items()}
        return {"classes": classes, **means, "confusion": confusion}

    def _quality(self, name: str, figure: str) -> dict[str, float | None]:
        if outcomes := self._outcomes[name, figure]:
            return {"true": fmean(each.truth for each in outcomes), **vars(Quality.of(outcomes))}
        truths = self._truths[name, figure]
        nothing = dict.fromkeys(each.name for each in fields(Quality))
        return {"true": fmean(truths) if truths else None, **nothing}

    def _estimated_matrix(self) -> csr_array:
        index = {name: at for at, name in enumerate(self._names)}
        cells = [
            (count, index.get(true, len(index)), index[predicted])
            for true, row in self._estimated.counts.items()
            for predicted, count in row.items()
        ]
        counts, rows, columns = zip(*cells, strict=True) if cells else ([], [], [])
        return csr_array((counts, (rows, columns)), self._true.shape, float)


def _true_figures(tallies: Sequence[Tally], spans: Vector) -> dict[str, Vector]:
    """Each class's figures over its own number of the newest windows. NaN where it has none."""
    counts = np.array([(each.right, each.true, each.predicted) for each in tallies[: spans.max()]])
    used = np.arange(len(counts))[:, None, None] < spans
    right, true, predicted = (counts * used).sum(0)
    with np.errstate(invalid="ignore"):
        f1 = 2 * right / (true + predicted)
        return {"recall": right / true, "precision": right / predicted, "f1": f1}


def _mean_record(pairs: Sequence[tuple[float, float]]) -> dict[str, float | None]:
    if not pairs:
        return dict.fromkeys(("true", "estimate", "mae"))
    true, estimate = np.array(pairs).T
    means = {"true": true, "estimate": estimate, "mae": abs(estimate - true)}
    return {name: float(each.mean()) for name, each in means.items()}
