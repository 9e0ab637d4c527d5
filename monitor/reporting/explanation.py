"""Explains an alert, by comparing a window with its stream's last healthy windows."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from alerts.rules import Unverified
from monitor.imaging.look import changes
from storage import browsing, bundles
from storage.browsing import StoredWindow
from storage.records import WindowResult, is_frozen, why_unknown

HEALTHY_MARGIN, HEALTHY_WINDOWS = 0.025, 5
MIN_CLASS_IMAGES, MIN_FALL, MAX_FALLEN = 5, 0.05, 3


@dataclass(frozen=True)
class Explanation:
    """How a window's images and its classes' accuracies differ from those of healthy windows."""

    healthy_windows: int
    """How many healthy windows it is compared with. With none, calibration stands in."""
    changes: list[str]
    classes: list[dict[str, Any]]
    """By predicted class, with those that cost the most right answers first.

    Empty for a window that is out of range or frozen.
    """

    @property
    def fallen(self) -> list[dict[str, Any]]:
        return [
            each
            for each in self.classes
            if each["images"] >= MIN_CLASS_IMAGES and _fall(each) >= MIN_FALL
        ][:MAX_FALLEN]


def explain(connection: Connection, window: StoredWindow) -> Explanation:
    result = window.result
    healthy = browsing.healthy_before(
        connection, window, HEALTHY_MARGIN, HEALTHY_WINDOWS, Unverified.bad_drop
    )
    looks = [each.look for each in healthy if each.look]
    if not looks and (bundle := bundles.load(connection, result.bundle)) and bundle.look:
        looks = [bundle.look]
    frozen = result.estimated_accuracy is not None and is_frozen(result)
    classes = [
        {"name": name, **figures, "before": _before(name, healthy, result.reference_accuracy)}
        for name, figures in result.classes.items()
        if not why_unknown(result) and figures["estimated_accuracy"] is not None
    ]
    return Explanation(
        len(healthy),
        (["a frozen feed"] if frozen else []) + changes(looks, result.look),
        sorted(classes, key=lambda each: -each["images"] * _fall(each)),
    )


def _before(name: str, healthy: list[WindowResult], reference: float) -> float:
    seen = [window.classes[name] for window in healthy if name in window.classes]
    if (images := sum(each["images"] for each in seen)) < MIN_CLASS_IMAGES:
        return reference
    return sum(each["images"] * (each["estimated_accuracy"] or 0) for each in seen) / images


def _fall(figures: dict[str, Any]) -> float:
    return float(figures["before"] - figures["estimated_accuracy"])
