"""Window results that have figures by class."""

import numpy as np
from scipy.sparse import csr_array

from monitor.windows.class_results import by_name
from monitor.windows.confusion_table import confusion_by_name
from tests.helpers import window_result

NAMES = ("good", 'a "crack",\n\\ é')
FIGURES = {
    "estimated_accuracy": 0.7,
    "true_images": 40,
    "recall": 0.5,
    "recall_lower": 0.4,
    "recall_upper": 0.6,
    "reference_recall": 0.9,
    "recall_shortfall": 0,
    "precision": 0.75,
    "precision_lower": 0.65,
    "precision_upper": 0.85,
    "reference_precision": 0.8,
    "precision_shortfall": 0,
    "windows": 3,
    "first_image_at": 1_699_999_880,
}


def class_window(names=NAMES, changes=None, **figures):
    """Each of `figures` is a value for all classes, or a list with one for each."""
    count = len(names)
    columns = FIGURES | {"images": 500 // count, "share": 1 / count} | figures
    confusion = csr_array(np.eye(count + 1, count) * 200 + np.eye(count + 1, count, 1) * 7)
    whole = {
        "classes": by_name(names, {k: np.broadcast_to(x, count) for k, x in columns.items()}),
        "confusion": confusion_by_name(confusion, names),
        "balanced_accuracy": 0.61,
        "macro_f1": 0.62,
        "distance": 1.5,
        "unfamiliar_share": 0.25,
        "look": {"brightness": 80.0, "sharpness": 0.3},
    }
    return window_result(**whole | (changes or {}))


def numbered(count):
    return [f"c{number}" for number in range(count)]


OLD_WINDOW = window_result(classes={"cat": {"images": 100, "estimated_accuracy": 0.875}})
"""As one was stored before schema 0006."""
