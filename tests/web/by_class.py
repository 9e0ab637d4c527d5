"""Stored windows of an inspection line, whose figures by class are known beforehand."""

import time

import numpy as np
from PIL import Image
from scipy.sparse import csr_array

from monitor.windows.confusion_table import confusion_by_name
from storage import history
from storage.records import ClassFigures, ImageResult, Thumbnail
from tests.helpers import encoded, window_result

GOOD, DEFECT = "__proto__", "<img src=x onerror=alert(1)> &true=1#%2F+é"
PICTURE = encoded(Image.new("RGB", (8, 8), "grey"))


def class_figures(images, **changes):
    figures = dict.fromkeys(ClassFigures.__annotations__, 0.9)
    figures |= {"images": images, "true_images": images, "share": images / 500, "windows": 1}
    for name in ("recall", "precision"):
        figures |= {f"{name}_lower": 0.85, f"{name}_upper": 0.95, f"{name}_shortfall": 0.5}
    return figures | {"first_image_at": time.time()} | changes


def missing_defects(**changes):
    """The class figures of defects that are half missed, over six windows and three hours."""
    dropped = {"recall": 0.45, "recall_lower": 0.3, "recall_upper": 0.6, "recall_shortfall": 7}
    pooled = {"windows": 6, "first_image_at": time.time() - 3 * 3600}
    return class_figures(10, usual_share=0.05, **dropped | pooled | changes)


def add_window(connection, name, classes, counts=None, rows=(), thumbnails=(), **changes):
    """`counts` has a row for each class, and a last one for no class."""
    stream, now = history.ensure_stream(connection, "line", name), time.time()
    confusion = {} if counts is None else confusion_by_name(csr_array(counts), list(classes))
    figures = {} if counts is None else {"balanced_accuracy": 0.675, "macro_f1": 0.7}
    times = {"first_image_at": now - 60, "last_image_at": now, "scored_at": now}
    result = window_result(classes=classes, confusion=confusion, **figures | times | changes)
    return history.add_window(connection, stream, result, rows, thumbnails)


def add_inspection(connection, name="a", **changes):
    """Of the 30 images that pass as good, a later one is likelier a defect. Two have pictures."""
    rows = [
        ImageResult(f"pass-{at}", 0, GOOD, 0.9, 1 - at / 40, True, None, DEFECT, at / 40)
        for at in range(30)
    ]
    rows += [
        ImageResult("reject", 0, DEFECT, 0.9, 0.2, True, None, GOOD, 0.8),
        ImageResult("stranger", 0, GOOD, 0.9, 0.1, True, None, "", 0.9),
        ImageResult("broken", 0, error="truncated"),
    ]
    thumbnails = [
        Thumbnail(at, row.key, row.predicted, row.probability_correct, PICTURE, *row[-2:])
        for at, row in enumerate(rows)
        if row.key in ("pass-29", "pass-10", "reject")
    ]
    classes = {GOOD: class_figures(490), "7": class_figures(0), DEFECT: missing_defects()}
    counts = np.array([[478.2, 0, 0.8], [0, 0, 0], [10.9, 0, 9.2], [0.9, 0, 0]])
    return add_window(connection, name, classes, counts, rows, thumbnails, **changes)


def add_many_classes(connection, name="many"):
    """A thousand classes, of which number 900 has dropped and is taken for number 5."""
    classes = {str(at): class_figures(1) for at in range(1000)} | {"900": missing_defects()}
    counts = np.eye(1001, 1000) * 0.4 + np.eye(1001, 1000, 1) * 0.45
    counts[900, 5] = 12
    return add_window(connection, name, classes, counts)


def label_figures(recall):
    found = {"images": 9, "true_images": 9, "recall": 1, "precision": None}
    found |= {"recall_lower": 0.8, "recall_upper": 1, "precision_lower": 0, "precision_upper": 1}
    missed = found | {"recall": recall, "recall_lower": 0.1, "recall_upper": 0.7}
    averages = {"balanced_accuracy": (1 + recall) / 2, "macro_f1": 0.5}
    return {"classes": {GOOD: found, DEFECT: missed}, "confusion": {GOOD: {GOOD: 9}}} | averages
