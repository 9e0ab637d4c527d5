"""Prometheus metrics, built at each scrape: a figure that does not exist is absent, not 0."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from importlib.metadata import version
from platform import python_version

from monitor.web.report import Report, StreamReport
from monitor.window_gauges import WINDOW_GAUGES
from storage.records import LabelResult

Sample = tuple[str, str, float]
"""A metric's name, its labels as they are written, and its value."""

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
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
    "monitor_rejected_notifications_total": "Notifications that their receiver refused for good.",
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


def exposition(report: Report) -> bytes:
    """In the text format. prometheus_client would take 30 ms to write that for 200 streams."""
    families: defaultdict[str, list[str]] = defaultdict(list)
    for name, labels, value in _daemon_samples(report):
        families[name].append(f"{name}{labels and f'{{{labels}}}'} {float(value)}\n")
    for each in report.streams:
        stream = each.snapshot.stream
        names = _labels(model=stream.model, stream=stream.stream)
        labelled = report.label_results.get(stream.id)
        for name, labels, value in (*_stream_samples(each), *_label_samples(labelled)):
            families[name].append(f"{name}{{{names}{labels and ','}{labels}}} {float(value)}\n")
    return "".join(_heading(name) + "".join(lines) for name, lines in families.items()).encode()


def _heading(name: str) -> str:
    kind = "counter" if name.endswith("_total") else "gauge"
    return f"# HELP {name} {HELP[name]}\n# TYPE {name} {kind}\n"


@lru_cache(maxsize=10_000)
def _labels(**labels: str) -> str:
    return ",".join(f'{name}="{value.translate(ESCAPES)}"' for name, value in labels.items())


def _daemon_samples(report: Report) -> Iterator[Sample]:
    yield "monitor_ready", "", not report.problems
    yield "monitor_config_reload_ok", "", report.reload_ok
    yield "monitor_build_info", _labels(**BUILD), 1
    for model, bundle in report.bundles.items():
        yield "monitor_bundle_info", _labels(model=model, bundle=bundle), 1
    yield "monitor_unwatched_folders", "", report.unwatched_folders
    for channel, count in report.pending_notifications.items():
        yield "monitor_pending_notifications", _labels(channel=channel), count
    for channel, count in report.rejected_notifications.items():
        yield "monitor_rejected_notifications_total", _labels(channel=channel), count


def _stream_samples(report: StreamReport) -> Iterator[Sample]:
    snapshot = report.snapshot
    if estimate := snapshot.last_estimate:
        for gauge in WINDOW_GAUGES:
            yield gauge.name, "", getattr(estimate, gauge.field)
        for estimator, accuracy in estimate.estimates.items():
            yield "monitor_estimator_accuracy_ratio", _labels(estimator=estimator), accuracy
        yield "monitor_last_estimate_timestamp_seconds", "", estimate.scored_at
    if window := snapshot.last_window:
        yield "monitor_last_window_timestamp_seconds", "", window.scored_at
        yield "monitor_window_lag_seconds", "", max(0, window.scored_at - window.last_image_at)
    yield "monitor_reference_accuracy_ratio", "", report.reference_accuracy
    yield "monitor_windows_total", "", snapshot.stream.windows
    for outcome in ("scored", "unreadable", "skipped", "lost"):
        yield "monitor_images_total", _labels(outcome=outcome), getattr(snapshot.stream, outcome)
    yield "monitor_backlog_images", "", report.backlog
    yield "monitor_source_up", "", not report.problem
    for rule, state in snapshot.alerts.items():
        # What people were told: Prometheus must not page on a catch-up's past either.
        yield "monitor_alert_firing", _labels(rule=rule), state.announced


def _label_samples(result: LabelResult | None) -> list[Sample]:
    if not result:
        return []
    samples = [
        ("monitor_labelled_images", _labels(labels="all"), result.labelled),
        ("monitor_labelled_images", _labels(labels="sample"), result.sampled),
        ("monitor_measured_accuracy_ratio", _labels(labels="all"), result.labelled_accuracy),
        ("monitor_measured_accuracy_ratio", _labels(labels="sample"), result.measured_accuracy),
        ("monitor_combined_accuracy_ratio", "", result.combined_accuracy),
        ("monitor_combined_accuracy_lower_ratio", "", result.lower),
        ("monitor_combined_accuracy_upper_ratio", "", result.upper),
    ]
    return [(name, labels, value) for name, labels, value in samples if value is not None]
