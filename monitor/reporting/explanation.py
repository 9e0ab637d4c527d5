"""Explains an alert, by comparing a window with its stream's last healthy windows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from alerts.shares import errors_apart
from monitor.imaging.look import changes
from storage import browsing, bundles
from storage.browsing import StoredWindow
from storage.records import WindowResult, is_frozen, why_unknown

HEALTHY_WINDOWS = 5
MIN_CLASS_IMAGES, MIN_FALL, MAX_FALLEN = 5, 0.05, 3
CLEAR_ERRORS = 3
"""Standard errors that rule out chance."""
USUALLY_UNFAMILIAR, MANY_UNFAMILIAR = 0.03, 0.1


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
    fallen: list[dict[str, Any]]
    """The few classes whose recall or precision fell most, the costliest first."""


def explain(connection: Connection, window: StoredWindow) -> Explanation:
    result = window.result
    healthy = browsing.healthy_before(connection, window, HEALTHY_WINDOWS)
    looks = [each.look for each in healthy if each.look]
    if not looks and (bundle := bundles.load(connection, result.bundle)) and bundle.look:
        looks = [bundle.look]
    frozen = result.estimated_accuracy is not None and is_frozen(result)
    plain = changes(looks, result.look)
    classes = [
        {"name": name, **figures, "before": _before(name, healthy, result)}
        for name, figures in result.classes.items()
        if not why_unknown(result)
    ]
    predicted = (each for each in classes if each["estimated_accuracy"] is not None)
    return Explanation(
        len(healthy),
        ["a frozen feed", *plain] if frozen else plain + _novelty(result, explained=bool(plain)),
        sorted(predicted, key=lambda x: x["images"] * (x["estimated_accuracy"] - x["before"])),
        _fallen(classes),
    )


def _novelty(window: WindowResult, *, explained: bool) -> list[str]:
    """Names what the witness sees and the plain measures of light, detail and size do not."""
    share = window.unfamiliar_share or 0
    if share >= MANY_UNFAMILIAR and errors_apart(share, USUALLY_UNFAMILIAR, window) >= CLEAR_ERRORS:
        unlike = f"{share:.0%} are unlike any labelled image"
        return [unlike if explained else f"a new kind of image ({unlike})"]
    if explained or not window.images_changed:
        return []
    apart = f", by {window.distance:.2g} standard deviations" if window.distance else ""
    return [f"a new kind of image (as a whole they differ from the labelled images{apart})"]


def _before(name: str, healthy: list[WindowResult], later: WindowResult) -> float:
    """The class's precision in the healthy windows, or with too few of it, at the reference."""
    seen = [window.classes[name] for window in healthy if name in window.classes]
    if (images := sum(each["images"] for each in seen)) < MIN_CLASS_IMAGES:
        reference = later.classes[name].get("reference_precision")
        return later.reference_accuracy if reference is None else reference
    return sum(each["images"] * (each["estimated_accuracy"] or 0) for each in seen) / images


def _fallen(classes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Gives each class once, with the one of its figures that costs more right answers."""
    falls = [(cost, each | fall) for each in classes for cost, fall in _falls(each)]
    fallen: dict[str, dict[str, Any]] = {}
    for _, each in sorted(falls, key=lambda fall: -fall[0]):
        fallen.setdefault(each["name"], each)
    return list(fallen.values())[:MAX_FALLEN]


def _falls(figures: dict[str, Any]) -> Iterator[tuple[float, dict[str, Any]]]:
    """Yields the class's figures that fell, each with the right answers that it costs a window."""
    for figure, count in (("recall", "true_images"), ("precision", "images")):
        before, now = figures.get(f"reference_{figure}"), figures.get(figure)
        if figure == "precision" and figure not in figures:
            # The window was stored before schema 0006.
            before, now = figures["before"], figures["estimated_accuracy"]
        if before is None or now is None or before - now < MIN_FALL:
            continue
        clear = (figures.get(f"{figure}_shortfall") or 0) >= CLEAR_ERRORS
        if (images := figures[count]) >= MIN_CLASS_IMAGES or clear:
            yield images * (before - now), {"figure": figure, "fell_from": before, "fell_to": now}
