"""The text of /metrics. The metrics are defined in reporting/metrics.py."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain
from platform import python_version

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector

from alerts.rules import Unverified
from monitor.reporting import metrics
from monitor.reporting.gauges import NamedClasses, Sample, label_samples, window_samples
from monitor.reporting.stage_timings import STAGE_SECONDS
from monitor.web.report import Report, StreamReport
from storage.records import LabelResult, WindowResult

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
BUILD = {
    "version": version("autoeval-monitor"),
    "python": python_version(),
    "torch": version("torch"),
}
_PROCESS = ProcessCollector(registry=None)


Lines = dict[metrics.Metric, bytes]
"""Each metric's samples as text, without its heading."""


@dataclass(frozen=True)
class _Figures:
    """All that a stream's figures are made from."""

    model: str
    stream: str
    window: WindowResult | None
    labelled: LabelResult | None
    named: NamedClasses

    def lines(self) -> Lines:
        samples = list(window_samples(self.window, self.named) if self.window else ())
        samples += label_samples(self.labelled, self.named) if self.labelled else ()
        return _lines(_of_stream(samples, self.model, self.stream))


class _FigureCache:
    """Keeps each stream's figures as text. They are most of a scrape, and seldom change."""

    def __init__(self) -> None:
        self._kept: dict[int, tuple[_Figures, Lines]] = {}

    def lines(self, report: Report) -> list[Lines]:
        kept = {}
        for each in report.streams:
            stream, window = each.snapshot.stream, each.snapshot.last_estimate
            labelled = report.label_results.get(stream.id)
            now = _Figures(stream.model, stream.stream, window, labelled, each.named_classes)
            before = self._kept.get(stream.id)
            kept[stream.id] = now, before[1] if before and before[0] == now else now.lines()
        self._kept = kept
        return [lines for _, lines in kept.values()]


_FIGURES = _FigureCache()


def exposition(report: Report, refused_posts: Mapping[str, int] | None = None) -> bytes:
    """One whole scrape, in Prometheus's text format. A figure that does not exist is absent."""
    groups: dict[metrics.Metric, list[bytes]] = {}
    for lines in (_lines(_samples(report, refused_posts or {})), *_FIGURES.lines(report)):
        for metric, text in lines.items():
            if metric not in groups:
                groups[metric] = [generate_latest(_OneMetric(metric))]
            groups[metric].append(text)
    registry = CollectorRegistry()
    for collector in (STAGE_SECONDS, _PROCESS):
        registry.register(collector)
    return b"".join([*chain.from_iterable(groups.values()), generate_latest(registry)])


class _OneMetric(Collector):
    """A metric's samples, as the collector that the library's formatter takes."""

    def __init__(self, metric: metrics.Metric) -> None:
        # The library names a counter's family without the suffix that its samples have.
        self.family = Family(metric.name.removesuffix("_total"), metric.help, metric.type)

    def collect(self) -> list[Family]:
        return [self.family]


def _lines(samples: Iterable[Sample]) -> Lines:
    found: dict[metrics.Metric, _OneMetric] = {}
    for metric, labels, value in samples:
        if value is not None:
            if metric not in found:
                found[metric] = _OneMetric(metric)
            found[metric].family.add_sample(metric.name, labels, value)
    # The heading is two lines.
    return {metric: generate_latest(each).split(b"\n", 2)[2] for metric, each in found.items()}


def _of_stream(samples: Iterable[Sample], model: str, stream: str) -> Iterator[Sample]:
    for metric, labels, value in samples:
        yield metric, {"model": model, "stream": stream, **labels}, value


def _samples(report: Report, refused_posts: Mapping[str, int]) -> Iterator[Sample]:
    yield from _daemon_samples(report)
    for reason, count in refused_posts.items():
        yield metrics.REFUSED_POSTS, {"reason": reason}, count
    for each in report.streams:
        stream = each.snapshot.stream
        yield from _of_stream(_stream_samples(each), stream.model, stream.stream)


def _daemon_samples(report: Report) -> Iterator[Sample]:
    yield metrics.READY, {}, not report.problems
    yield metrics.RELOAD_OK, {}, report.reload_ok
    yield metrics.BUILD_INFO, BUILD, 1
    for model, bundle in report.bundles.items():
        yield metrics.BUNDLE_INFO, {"model": model, "bundle": bundle}, 1
    for model, device in report.devices.items():
        yield metrics.DEVICE_INFO, {"model": model, "device": device}, 1
    yield metrics.UNWATCHED_FOLDERS, {}, report.unwatched_folders
    for channel, count in report.pending_notifications.items():
        yield metrics.PENDING_NOTIFICATIONS, {"channel": channel}, count
    for channel, count in report.rejected_notifications.items():
        yield metrics.REJECTED_NOTIFICATIONS, {"channel": channel}, count


def _stream_samples(report: StreamReport) -> Iterator[Sample]:
    snapshot = report.snapshot
    if estimate := snapshot.last_estimate:
        for estimator, accuracy in estimate.estimates.items():
            yield metrics.ESTIMATOR_ACCURACY, {"estimator": estimator}, accuracy
        yield metrics.LAST_ESTIMATE_TIME, {}, estimate.scored_at
    if window := snapshot.last_window:
        yield metrics.LAST_WINDOW_TIME, {}, window.scored_at
        yield metrics.WINDOW_LAG, {}, max(0, window.scored_at - window.last_image_at)
    yield metrics.WINDOWS, {}, snapshot.stream.windows
    for outcome in ("scored", "unreadable", "skipped", "lost"):
        yield metrics.IMAGES, {"outcome": outcome}, getattr(snapshot.stream, outcome)
    for rule, state in snapshot.alerts.items():
        # `announced`, not `firing`, so that Prometheus does not page on old images in a catch-up.
        yield metrics.ALERT_FIRING, {"rule": rule}, state.announced
    unverified = snapshot.alerts.get(Unverified.name)
    yield metrics.LABELS_WANTED, {}, unverified is not None and unverified.announced
    yield metrics.REFERENCE_ACCURACY, {}, report.reference_accuracy
    yield metrics.NO_DATA_SECONDS, {}, report.no_data_seconds
    yield metrics.BACKLOG, {}, report.backlog
    yield metrics.SOURCE_UP, {}, not report.problem
