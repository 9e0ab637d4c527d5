"""The name, help and type of every Prometheus metric, for both /metrics and `monitor export`.

To add one, define it here, yield its samples, and document it. A figure of a window or of late
labels is yielded in gauges.py, and any other in monitor/web/metrics.py.
A value that is not stored gets there through the reports in monitor/web/report.py.
"""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    """The definition of one Prometheus metric."""

    name: str
    help: str
    type: Literal["gauge", "counter", "histogram"] = "gauge"


def _with_interval(prefix: str, key: str, help: str) -> dict[str, Metric]:
    return {
        key: Metric(f"{prefix}_{key}_ratio", help),
        f"{key}_lower": Metric(f"{prefix}_{key}_lower_ratio", "Low end of its 90% interval."),
        f"{key}_upper": Metric(f"{prefix}_{key}_upper_ratio", "High end of its 90% interval."),
    }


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
    "balanced_accuracy": Metric("monitor_balanced_accuracy_ratio", "Mean of the classes' recalls."),
    "macro_f1": Metric("monitor_macro_f1_ratio", "Mean of the classes' F1 scores."),
    "distance": Metric(
        "monitor_reference_distance",
        "From the labelled images, in their standard deviations; 0 if chance explains it.",
    ),
    "unfamiliar_share": Metric(
        "monitor_unfamiliar_share_ratio", "Share of images that are unlike any labelled one."
    ),
}
"""By the field of `WindowResult` that each shows. An entry here is scraped and exported."""
LOOK_GAUGES = {
    "brightness": Metric("monitor_image_brightness", "Mean grey level, from 0 to 255."),
    "sharpness": Metric("monitor_image_sharpness", "Edge slope for each unit of contrast."),
}
"""By the key of `WindowResult.look`."""
CLASS_GAUGES = {
    **_with_interval("monitor_class", "recall", "Estimated share of the class that is found."),
    **_with_interval(
        "monitor_class", "precision", "Estimated share of the class's predictions that are right."
    ),
    "reference_recall": Metric("monitor_class_reference_recall_ratio", "Its usual recall."),
    "reference_precision": Metric(
        "monitor_class_reference_precision_ratio",
        "Its usual precision, or less if the present class mix explains that.",
    ),
}
"""By the key of `ClassFigures`."""
CLASS_POOLED_SECONDS = Metric(
    "monitor_class_pooled_seconds", "The span of the images behind its recall and precision."
)
PREDICTED_SHARE = Metric(
    "monitor_predicted_share_ratio",
    "Share of the window's images that were predicted as the class.",
)
CONFUSION = Metric(
    "monitor_confusion_images", "Expected images of the window, by true and predicted class."
)
ESTIMATOR_ACCURACY = Metric("monitor_estimator_accuracy_ratio", "Each estimator's figure.")
LAST_ESTIMATE_TIME = Metric(
    "monitor_last_estimate_timestamp_seconds", "When the window in the accuracy gauges was scored."
)
REFERENCE_ACCURACY = Metric(
    "monitor_reference_accuracy_ratio",
    "Accuracy on clean labelled data, at the stream's usual class mix.",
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
MEASURED_GAUGES = {
    "balanced_accuracy": Metric(
        "monitor_measured_balanced_accuracy_ratio", "Balanced accuracy on the labels alone."
    ),
    "macro_f1": Metric("monitor_measured_macro_f1_ratio", "Macro F1 on the labels alone."),
    "recall": Metric("monitor_measured_class_recall_ratio", "Recall on the labels alone."),
    "precision": Metric("monitor_measured_class_precision_ratio", "Precision on the labels alone."),
}
"""By the key of `LabelFigures` or of `LabelledClass`, as are the next."""
COMBINED_GAUGES = {
    "balanced_accuracy": Metric(
        "monitor_combined_balanced_accuracy_ratio", "Balanced accuracy from labels and estimates."
    ),
    "macro_f1": Metric("monitor_combined_macro_f1_ratio", "Macro F1 from labels and estimates."),
    **_with_interval("monitor_combined_class", "recall", "Recall from labels and estimates."),
    **_with_interval("monitor_combined_class", "precision", "Precision from labels and estimates."),
}
