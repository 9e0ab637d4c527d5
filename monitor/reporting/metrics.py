"""The name, help and type of every Prometheus metric, for both /metrics and `monitor export`.

To add one, define it here, yield its samples in monitor/web/metrics.py, and document it.
A value that is not stored gets there through the reports in monitor/web/report.py.
"""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    """The definition of one Prometheus metric."""

    name: str
    help: str
    type: Literal["gauge", "counter", "histogram"] = "gauge"


# The daemon as a whole.
READY = Metric("monitor_ready", "Whether /readyz answers 200.")
RELOAD_OK = Metric("monitor_config_reload_ok", "Whether the last reload took effect.")
BUILD_INFO = Metric("monitor_build_info", "The versions that run.")
BUNDLE_INFO = Metric("monitor_bundle_info", "The bundle that scores a model.")
DEVICE_INFO = Metric("monitor_device_info", "The device that a model runs on.")
UNWATCHED_FOLDERS = Metric(
    "monitor_unwatched_folders", "Subfolders that hold images and got no stream."
)
PENDING_NOTIFICATIONS = Metric(
    "monitor_pending_notifications", "Notifications that wait to be delivered."
)
REJECTED_NOTIFICATIONS = Metric(
    "monitor_rejected_notifications_total",
    "Notifications that their receiver refused for good.",
    "counter",
)
REFUSED_POSTS = Metric(
    "monitor_refused_posts_total", "Posts of images that were turned away, by reason.", "counter"
)
STAGE_SECONDS = Metric("monitor_stage_seconds", "Time for one turn of a stage.", "histogram")

# A stream's latest estimate.
WINDOW_GAUGES = {
    "estimated_accuracy": Metric("monitor_estimated_accuracy_ratio", "Estimated accuracy."),
    "lower": Metric("monitor_estimated_accuracy_lower_ratio", "Low end of its 90% interval."),
    "upper": Metric("monitor_estimated_accuracy_upper_ratio", "High end of its 90% interval."),
    "contrastive_accuracy": Metric("monitor_contrastive_accuracy_ratio", "SimCLR top-1."),
}
"""By the field of `WindowResult` that each shows. An entry here is scraped and exported."""
ESTIMATOR_ACCURACY = Metric("monitor_estimator_accuracy_ratio", "Each estimator's figure.")
LAST_ESTIMATE_TIME = Metric(
    "monitor_last_estimate_timestamp_seconds", "When the window in the accuracy gauges was scored."
)
REFERENCE_ACCURACY = Metric(
    "monitor_reference_accuracy_ratio", "Accuracy on clean labelled data at calibration."
)

# A stream's progress and alerts.
LAST_WINDOW_TIME = Metric(
    "monitor_last_window_timestamp_seconds", "When the latest window was scored."
)
WINDOW_LAG = Metric(
    "monitor_window_lag_seconds", "Age of the latest window's newest image when it was scored."
)
WINDOWS = Metric("monitor_windows_total", "Windows stored.", "counter")
IMAGES = Metric("monitor_images_total", "Images accounted for, by what came of them.", "counter")
BACKLOG = Metric("monitor_backlog_images", "Images seen, and in no stored window yet.")
SOURCE_UP = Metric("monitor_source_up", "Whether the stream's source can be read.")
NO_DATA_SECONDS = Metric(
    "monitor_no_data_seconds", "How long the no_data rule lets the stream go without an estimate."
)
ALERT_FIRING = Metric("monitor_alert_firing", "Whether the rule fires.")

# A stream's late labels.
LABELS_WANTED = Metric("monitor_labels_wanted", "Whether the unverified rule fires.")
LABELLED_IMAGES = Metric(
    "monitor_labelled_images", "Late labels: all of them, or those of the newest random sample."
)
MEASURED_ACCURACY = Metric("monitor_measured_accuracy_ratio", "Accuracy on those labels alone.")
COMBINED_ACCURACY = Metric(
    "monitor_combined_accuracy_ratio", "The sample's labels and the estimates together."
)
COMBINED_LOWER = Metric("monitor_combined_accuracy_lower_ratio", "Low end of its 90% interval.")
COMBINED_UPPER = Metric("monitor_combined_accuracy_upper_ratio", "High end of its 90% interval.")
