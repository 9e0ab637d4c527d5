"""What the API says of a window's classes: which have dropped, and what their mix explains."""

from collections.abc import Mapping
from typing import Any, Literal

from alerts.rules import shortfall_to_fire
from storage.records import (
    HEALTHY_MARGIN,
    WindowResult,
    expected_accuracy,
    is_healthy,
    known_estimate,
)

FIGURES = {"recall": "recall_shortfall", "precision": "precision_shortfall"}


def dropped(window: WindowResult) -> list[dict[str, Any]]:
    """The recalls and precisions that are clearly under their reference, the largest fall first."""
    classes: Mapping[str, Mapping[str, Any]] = window.classes
    clear = shortfall_to_fire(len(classes) or 1)
    found = [
        {
            "name": name,
            "figure": figure,
            "value": figures[figure],
            "lower": figures[f"{figure}_lower"],
            "upper": figures[f"{figure}_upper"],
            "reference": figures[f"reference_{figure}"],
            "windows": figures["windows"],
            "first_image_at": figures["first_image_at"],
        }
        for figure, shortfall in FIGURES.items()
        for name, figures in classes.items()
        if (figures.get(shortfall) or 0) >= clear
    ]
    return sorted(found, key=lambda each: each["value"] - each["reference"])


def mix_explains(window: WindowResult) -> Literal["all", "part"] | None:
    """How much of a lower accuracy is due to a harder class mix, if any of it is."""
    estimate, usual = known_estimate(window), window.reference_accuracy - HEALTHY_MARGIN
    if estimate is None or estimate >= usual:
        return None
    if is_healthy(window):
        return "all"
    return "part" if expected_accuracy(window) < usual else None
