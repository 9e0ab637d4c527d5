"""Writes stored windows as OpenMetrics, for `promtool tsdb create-blocks-from openmetrics`."""

from collections.abc import Iterable, Iterator
from typing import TextIO

from prometheus_client.core import Metric as Family
from prometheus_client.openmetrics.exposition import generate_latest
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample
from sqlalchemy import Connection

from monitor.common.in_order import in_chunks
from monitor.reporting.metrics import WINDOW_GAUGES, Metric
from storage.history import all_windows, list_streams

SAMPLES_AT_ONCE = 1000
EOF = "# EOF\n"


def write_gauges(connection: Connection, out: TextIO) -> None:
    """The library formats only whole documents, so this joins small ones to bound the memory."""
    for field, gauge in WINDOW_GAUGES.items():
        out.write(heading := _Chunk(gauge, []).text())
        for samples in in_chunks(_samples(connection, gauge, field), SAMPLES_AT_ONCE):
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


def _samples(connection: Connection, gauge: Metric, field: str) -> Iterator[Sample]:
    """Yields each series in time order, since promtool silently drops samples out of order."""
    for stream in list_streams(connection):
        labels = {"model": stream.model, "stream": stream.stream}
        if stream.backfill_bundle:
            labels |= {"origin": stream.origin, "bundle": stream.backfill_bundle}
        last = -1
        for window in all_windows(connection, stream):
            if (value := getattr(window, field)) is not None:
                # A series takes one sample a millisecond; copied files often share a time.
                last = max(last + 2, round(window.last_image_at * 1000))
                yield Sample(gauge.name, labels, value, last / 1000)
