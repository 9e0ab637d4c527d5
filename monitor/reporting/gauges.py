"""The gauges that are a field of a window, named once for /metrics and for export."""

from typing import NamedTuple


class WindowGauge(NamedTuple):
    name: str
    field: str
    help: str


WINDOW_GAUGES = (
    WindowGauge("monitor_estimated_accuracy_ratio", "estimated_accuracy", "Estimated accuracy."),
    WindowGauge("monitor_estimated_accuracy_lower_ratio", "lower", "Low end of its 90% interval."),
    WindowGauge("monitor_estimated_accuracy_upper_ratio", "upper", "High end of its 90% interval."),
    WindowGauge("monitor_contrastive_accuracy_ratio", "contrastive_accuracy", "SimCLR top-1."),
)
