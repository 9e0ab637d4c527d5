"""The Prometheus collector behind /metrics. The metrics are defined in reporting/metrics.py."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version
from platform import python_version

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector

from alerts.rules import Unverified
from monitor.reporting import metrics
from monitor.reporting.stage_timings import STAGE_SECONDS
from monitor.web.report import Report, StreamReport
from storage.records import LabelResult

Sample = tuple[metrics.Metric, dict[str, str], float | None]
"""A metric, its labels, and its value, which is None when there is no such figure."""

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
BUILD = {
    "version": version("autoeval-monitor"),
    "python": python_version(),
    "torch": version("torch"),
}
_PROCESS = ProcessCollector(registry=None)


def exposition(report: Report, refused_posts: Mapping[str, int] | None = None) -> bytes:
    """One whole scrape, in Prometheus's text format."""
    registry = CollectorRegistry()
    own = ReportCollector(report, refused_posts or {})
    for collector in (own, STAGE_SECONDS, _PROCESS):
        registry.register(collector)
    return generate_latest(registry)


class ReportCollector(Collector):
    """Turns the daemon's report into metrics. A figure that does not exist is absent, not 0."""

    def __init__(self, report: Report, refused_posts: Mapping[str, int]) -> None:
        self._report, self._refused_posts = report, refused_posts

    def collect(self) -> list[Family]:
        families: dict[str, Family] = {}
        for metric, labels, value in _samples(self._report, self._refused_posts):
            if value is None:
                continue
            if metric.name not in families:
                # The library names a counter's family without the suffix that its samples have.
                name = metric.name.removesuffix("_total")
                families[metric.name] = Family(name, metric.help, metric.type)
            families[metric.name].add_sample(metric.name, labels, value)
        return list(families.values())


def _samples(report: Report, refused_posts: Mapping[str, int]) -> Iterator[Sample]:
    yield from _daemon_samples(report)
    for reason, count in refused_posts.items():
        yield metrics.REFUSED_POSTS, {"reason": reason}, count
    for each in report.streams:
        stream = each.snapshot.stream
        samples = list(_stream_samples(each))
        if labelled := report.label_results.get(stream.id):
            samples += _label_samples(labelled)
        for metric, labels, value in samples:
            yield metric, {"model": stream.model, "stream": stream.stream, **labels}, value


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
        for field, gauge in metrics.WINDOW_GAUGES.items():
            yield gauge, {}, getattr(estimate, field)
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


def _label_samples(result: LabelResult) -> Iterator[Sample]:
    yield metrics.LABELLED_IMAGES, {"labels": "all"}, result.labelled
    yield metrics.LABELLED_IMAGES, {"labels": "sample"}, result.sampled
    yield metrics.MEASURED_ACCURACY, {"labels": "all"}, result.labelled_accuracy
    yield metrics.MEASURED_ACCURACY, {"labels": "sample"}, result.measured_accuracy
    yield metrics.COMBINED_ACCURACY, {}, result.combined_accuracy
    yield metrics.COMBINED_LOWER, {}, result.lower
    yield metrics.COMBINED_UPPER, {}, result.upper
