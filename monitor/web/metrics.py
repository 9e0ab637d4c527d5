"""Prometheus metrics, built at each scrape: a figure that does not exist is absent, not 0."""

from collections.abc import Callable, Iterator
from importlib.metadata import version
from platform import python_version

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from monitor.web.report import Report, StreamReport
from monitor.window_gauges import WINDOW_GAUGES
from storage.records import LabelResult

Labels = dict[str, str]

BUILD = {
    "version": version("autoeval-monitor"),
    "python": python_version(),
    "torch": version("torch"),
}
HELP = {
    **{gauge.name: gauge.help for gauge in WINDOW_GAUGES},
    "monitor_estimator_accuracy_ratio": "Each estimator's figure.",
    "monitor_reference_accuracy_ratio": "Accuracy on clean labelled data at calibration.",
    "monitor_last_window_timestamp_seconds": "When the latest window was scored.",
    "monitor_last_estimate_timestamp_seconds": "When the window in the accuracy gauges was scored.",
    "monitor_window_lag_seconds": "Age of the latest window's newest image when it was scored.",
    "monitor_windows_total": "Windows stored.",
    "monitor_images_total": "Images accounted for, by what came of them.",
    "monitor_backlog_images": "Images seen, and in no stored window yet.",
    "monitor_source_up": "Whether the stream's source can be read.",
    "monitor_alert_firing": "Whether the rule fires.",
    "monitor_pending_notifications": "Notifications that wait to be delivered.",
    "monitor_unwatched_folders": "Subfolders that hold images and got no stream.",
    "monitor_labelled_images": "Late labels: all of them, or those of the newest random sample.",
    "monitor_measured_accuracy_ratio": "Accuracy on those labels alone.",
    "monitor_combined_accuracy_ratio": "The sample's labels and the estimates together.",
    "monitor_combined_accuracy_lower_ratio": "Low end of its 90% interval.",
    "monitor_combined_accuracy_upper_ratio": "High end of its 90% interval.",
    "monitor_config_reload_ok": "Whether the last reload took effect.",
    "monitor_build_info": "The versions that run.",
    "monitor_bundle_info": "The bundle that scores a model.",
    "monitor_ready": "Whether /readyz answers 200.",
}


class MonitorCollector(Collector):
    def __init__(self, report: Callable[[], Report]) -> None:
        self._report = report

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        for name, labels, value in _samples(self._report()):
            if name not in families:
                kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                families[name] = kind(name, HELP[name])
            families[name].add_sample(name, labels, value)
        return iter(families.values())


def _samples(report: Report) -> Iterator[tuple[str, Labels, float]]:
    yield "monitor_ready", {}, not report.problems
    yield "monitor_config_reload_ok", {}, report.reload_ok
    yield "monitor_build_info", BUILD, 1
    for model, bundle in report.bundles.items():
        yield "monitor_bundle_info", {"model": model, "bundle": bundle}, 1
    yield "monitor_unwatched_folders", {}, report.unwatched_folders
    for channel, count in report.pending_notifications.items():
        yield "monitor_pending_notifications", {"channel": channel}, count
    for stream in report.streams:
        names = {"model": stream.snapshot.stream.model, "stream": stream.snapshot.stream.stream}
        labelled = report.label_results.get(stream.snapshot.stream.id)
        for name, labels, value in (*_stream_samples(stream), *_label_samples(labelled)):
            yield name, names | labels, value


def _stream_samples(report: StreamReport) -> Iterator[tuple[str, Labels, float]]:
    snapshot = report.snapshot
    if estimate := snapshot.last_estimate:
        for gauge in WINDOW_GAUGES:
            yield gauge.name, {}, getattr(estimate, gauge.field)
        for estimator, accuracy in estimate.estimates.items():
            yield "monitor_estimator_accuracy_ratio", {"estimator": estimator}, accuracy
        yield "monitor_last_estimate_timestamp_seconds", {}, estimate.scored_at
    if window := snapshot.last_window:
        yield "monitor_last_window_timestamp_seconds", {}, window.scored_at
        yield "monitor_window_lag_seconds", {}, max(0, window.scored_at - window.last_image_at)
    yield "monitor_reference_accuracy_ratio", {}, report.reference_accuracy
    yield "monitor_windows_total", {}, snapshot.stream.windows
    for outcome in ("scored", "unreadable", "skipped", "lost"):
        yield "monitor_images_total", {"outcome": outcome}, getattr(snapshot.stream, outcome)
    yield "monitor_backlog_images", {}, report.backlog
    yield "monitor_source_up", {}, not report.problem
    for rule, state in snapshot.alerts.items():
        # What people were told: Prometheus must not page on a catch-up's past either.
        yield "monitor_alert_firing", {"rule": rule}, state.announced


def _label_samples(result: LabelResult | None) -> list[tuple[str, Labels, float]]:
    if not result:
        return []
    samples = [
        ("monitor_labelled_images", {"labels": "all"}, result.labelled),
        ("monitor_labelled_images", {"labels": "sample"}, result.sampled),
        ("monitor_measured_accuracy_ratio", {"labels": "all"}, result.labelled_accuracy),
        ("monitor_measured_accuracy_ratio", {"labels": "sample"}, result.measured_accuracy),
        ("monitor_combined_accuracy_ratio", {}, result.combined_accuracy),
        ("monitor_combined_accuracy_lower_ratio", {}, result.lower),
        ("monitor_combined_accuracy_upper_ratio", {}, result.upper),
    ]
    return [(name, labels, value) for name, labels, value in samples if value is not None]
