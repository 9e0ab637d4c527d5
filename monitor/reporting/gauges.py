"""Turns a window's result and late labels into samples, for both /metrics and `monitor export`."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

from alerts.rules.class_drops import MOST_CLASSES_BY_DEFAULT
from monitor.config.settings import AlertSettings
from monitor.reporting import metrics
from monitor.reporting.metrics import Metric
from storage.records import LabelFigures, LabelResult, WindowResult

Sample = tuple[Metric, dict[str, str], float | None]
"""A metric, its labels, and its value, which is None when there is no such figure."""

MOST_CLASSES_IN_MATRIX = 5


class NamedClasses(NamedTuple):
    """The classes that a stream's alerts name. Of a model with many, only these get series.

    A choice by the figures, such as the weakest twenty, would start new series at every window.
    """

    judged: frozenset[str] = frozenset()
    by_share: frozenset[str] = frozenset()

    @classmethod
    def of(cls, *alerts: AlertSettings) -> Self:
        limits = [each.class_share for each in alerts if isinstance(each.class_share, dict)]
        return cls(
            frozenset(name for each in alerts for name in each.classes or ()),
            frozenset(name for each in limits for name in each),
        )


def window_samples(window: WindowResult, named: NamedClasses) -> Iterator[Sample]:
    yield from _samples_of(vars(window), metrics.WINDOW_GAUGES, {})
    yield from _samples_of(window.look, metrics.LOOK_GAUGES, {})
    for name, figures in _capped(window.classes, named.judged | named.by_share):
        yield metrics.PREDICTED_SHARE, {"class": name}, figures.get("share")
    for name, figures in _capped(window.classes, named.judged):
        yield from _samples_of(figures, metrics.CLASS_GAUGES, {"class": name})
        if (since := figures.get("first_image_at")) is not None:
            seconds = round(max(0, window.last_image_at - since), 3)
            yield metrics.CLASS_POOLED_SECONDS, {"class": name}, seconds
    if len(window.classes) <= MOST_CLASSES_IN_MATRIX:
        for true, row in window.confusion.items():
            for predicted, count in row.items():
                yield metrics.CONFUSION, {"true_class": true, "predicted_class": predicted}, count


def label_samples(result: LabelResult, named: NamedClasses) -> Iterator[Sample]:
    yield metrics.LABELLED_IMAGES, {"labels": "all"}, result.labelled
    yield metrics.LABELLED_IMAGES, {"labels": "sample"}, result.sampled
    yield metrics.MEASURED_ACCURACY, {"labels": "all"}, result.labelled_accuracy
    yield metrics.MEASURED_ACCURACY, {"labels": "sample"}, result.measured_accuracy
    yield metrics.COMBINED_ACCURACY, {}, result.combined_accuracy
    yield metrics.COMBINED_LOWER, {}, result.lower
    yield metrics.COMBINED_UPPER, {}, result.upper
    measured = metrics.MEASURED_GAUGES
    yield from _labelled(result.labelled_figures, measured, {"labels": "all"}, named)
    yield from _labelled(result.measured_figures, measured, {"labels": "sample"}, named)
    yield from _labelled(result.combined_figures, metrics.COMBINED_GAUGES, {}, named)


def _labelled(
    figures: LabelFigures | None,
    gauges: Mapping[str, Metric],
    labels: dict[str, str],
    named: NamedClasses,
) -> Iterator[Sample]:
    if figures:
        yield from _samples_of(figures, gauges, labels)
        for name, of_class in _capped(figures["classes"], named.judged):
            yield from _samples_of(of_class, gauges, labels | {"class": name})


def _capped(
    classes: Mapping[str, Mapping[str, Any]], named: frozenset[str]
) -> list[tuple[str, Mapping[str, Any]]]:
    if len(classes) <= MOST_CLASSES_BY_DEFAULT:
        return list(classes.items())
    return [(name, classes[name]) for name in sorted(named) if name in classes]


def _samples_of(
    record: Mapping[str, Any], gauges: Mapping[str, Metric], labels: dict[str, str]
) -> Iterator[Sample]:
    return ((gauge, labels, record.get(key)) for key, gauge in gauges.items())
