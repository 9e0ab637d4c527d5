"""Writes stored windows as OpenMetrics, for `promtool tsdb create-blocks-from openmetrics`."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from typing import TextIO

from prometheus_client.core import Metric as Family
from prometheus_client.openmetrics.exposition import generate_latest
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample
from sqlalchemy import Connection

from monitor.common.errors import MonitorError
from monitor.common.in_order import in_chunks
from monitor.config.settings import Settings
from monitor.reporting.gauges import NamedClasses, window_samples
from monitor.reporting.metrics import Metric
from storage.history import all_windows, list_streams
from storage.records import Stream

SAMPLES_AT_ONCE = 1000
EOF = "# EOF\n"

Series = tuple[Metric, tuple[tuple[str, str], ...]]
"""A metric and its labels."""


def write_gauges(connection: Connection, out: TextIO, settings: Settings) -> None:
    """The library formats only whole documents, so this joins small ones to bound the memory."""
    for gauge, group in groupby(_by_series(connection, settings), lambda each: each[0]):
        out.write(heading := _Chunk(gauge, []).text())
        for samples in in_chunks((sample for _, sample in group), SAMPLES_AT_ONCE):
            out.write(_Chunk(gauge, samples).text().removeprefix(heading))
    out.write(EOF)


class _Chunk(Collector):
    """Some samples of one metric, as the collector that the library's formatter takes."""

    def __init__(self, metric: Metric, samples: list[Sample]) -> None:
        self._family = Family(metric.name, metric.help, metric.type)
        self._family.samples = samples

    def collect(self) -> Iterable[Family]:
        return [self._family]

    def text(self) -> str:
        document: bytes = generate_latest(self)
        return document.decode().removesuffix(EOF)


def _by_series(connection: Connection, settings: Settings) -> Iterator[tuple[Metric, Sample]]:
    """Yields each metric's series together, and each series in time order, as the format demands.

    A window has a point of hundreds of series, so they are sorted in a temporary file.
    """
    metrics: dict[Metric, int] = {}
    numbers: dict[Series, int] = {}
    rows = (
        (metrics.setdefault(each[0], len(metrics)), numbers.setdefault(each, len(numbers)), *point)
        for stream in list_streams(connection)
        for each, *point in _points(connection, stream, _named_for(stream, settings))
    )
    try:
        with closing(sqlite3.connect("")) as sorter:
            sorter.execute("CREATE TABLE points (metric, series, millisecond, value)")
            sorter.executemany("INSERT INTO points VALUES (?, ?, ?, ?)", rows)
            series = list(numbers)
            for _, number, at, value in sorter.execute("SELECT * FROM points ORDER BY 1, 2, 3"):
                gauge, labels = series[number]
                yield gauge, Sample(gauge.name, dict(labels), value, at / 1000)
    except sqlite3.OperationalError as error:
        raise MonitorError(
            f"cannot sort the export in a temporary file: {error}; set TMPDIR to a larger folder"
        ) from error


def _points(
    connection: Connection, stream: Stream, named: NamedClasses
) -> Iterator[tuple[Series, int, float]]:
    names = {"model": stream.model, "stream": stream.stream}
    if stream.backfill_bundle:
        names |= {"origin": stream.origin, "bundle": stream.backfill_bundle}
    last = -1
    for window in all_windows(connection, stream):
        if window.estimated_accuracy is None:
            continue
        # A series takes one sample a millisecond; copied files often share a time.
        last = max(last + 2, round(window.last_image_at * 1000))
        for gauge, labels, value in window_samples(window, named):
            if value is not None:
                yield (gauge, (*names.items(), *labels.items())), last, value


def _named_for(stream: Stream, settings: Settings) -> NamedClasses:
    """A stream that the config does not list is a subfolder of one that it does, or has left."""
    model = settings.models.get(stream.model)
    if model is None:
        return NamedClasses.of(settings.alerts)
    if listed := model.streams.get(stream.stream):
        return NamedClasses.of(listed.alerts)
    parents = (each.alerts for each in model.streams.values() if each.subfolders)
    return NamedClasses.of(settings.alerts, model.alerts, *parents)
