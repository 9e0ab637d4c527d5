"""Prometheus metrics, built at each scrape: a figure that does not exist is absent, not 0."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib.metadata import version
from platform import python_version
from weakref import WeakKeyDictionary

from monitor.reporting.gauges import WINDOW_GAUGES
from monitor.reporting.snapshot import Snapshot
from monitor.web.report import Report, StreamReport
from storage.records import LabelResult

Sample = tuple[str, str, float]
"""A metric's name, its labels as they are written, and its value."""
Line = tuple[str, str]
"""A metric's name, and one line of it."""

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

_written: WeakKeyDictionary[Snapshot, list[Line]] = WeakKeyDictionary()
"""These cannot go stale: a snapshot never changes, and is replaced by another."""


def exposition(report: Report) -> bytes:
    """In the text format. prometheus_client is too slow at it for hundreds of streams."""
    families: defaultdict[str, list[str]] = defaultdict(list)
    for name, line in _lines(_daemon_samples(report)):
        families[name].append(line)
    for each in report.streams:
        for name, line in _stream_lines(each, report.label_results.get(each.snapshot.stream.id)):
            families[name].append(line)
    return "".join(_heading(name) + "".join(lines) for name, lines in families.items()).encode()


def _stream_lines(report: StreamReport, labelled: LabelResult | None) -> list[Line]:
    snapshot = report.snapshot
    names = _labels(model=snapshot.stream.model, stream=snapshot.stream.stream)
    if snapshot not in _written:
        _written[snapshot] = _lines(_snapshot_samples(snapshot), names)
    live = [
        ("monitor_reference_accuracy_ratio", "", report.reference_accuracy),
        ("monitor_backlog_images", "", report.backlog),
        ("monitor_source_up", "", not report.problem),
    ]
    return _written[snapshot] + _lines(live + _label_samples(labelled), names)


def _lines(samples: Iterable[Sample], shared_labels: str = "") -> list[Line]:
    lines = []
    for name, own, value in samples:
        labels = f"{shared_labels},{own}" if shared_labels and own else shared_labels or own
        series = f"{name}{{{labels}}}" if labels else name
        lines.append((name, f"{series} {float(value)}\n"))
    return lines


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


def _snapshot_samples(snapshot: Snapshot) -> Iterator[Sample]:
    if estimate := snapshot.last_estimate:
        for gauge in WINDOW_GAUGES:
            yield gauge.name, "", getattr(estimate, gauge.field)
        for estimator, accuracy in estimate.estimates.items():
            yield "monitor_estimator_accuracy_ratio", _labels(estimator=estimator), accuracy
        yield "monitor_last_estimate_timestamp_seconds", "", estimate.scored_at
    if window := snapshot.last_window:
        yield "monitor_last_window_timestamp_seconds", "", window.scored_at
        yield "monitor_window_lag_seconds", "", max(0, window.scored_at - window.last_image_at)
    yield "monitor_windows_total", "", snapshot.stream.windows
    for outcome in ("scored", "unreadable", "skipped", "lost"):
        yield "monitor_images_total", _labels(outcome=outcome), getattr(snapshot.stream, outcome)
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
