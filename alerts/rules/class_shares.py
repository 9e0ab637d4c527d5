"""The rule on how often the model gives each answer."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from alerts.rules.base import MIN_TO_BE_SURE, Z_90, Level, Observation, Verdict
from alerts.rules.class_drops import judged_classes, shortfall_to_fire
from alerts.shares import angle, errors_apart
from alerts.wording import first_few, percent, quoted
from storage.records import WindowResult, is_frozen


class ShareRange(NamedTuple):
    """The shares of a window that a predicted class may have. An end at 0 or 1 is no limit."""

    lower: float
    upper: float


@dataclass(frozen=True)
class ClassShare:
    """Fires when a predicted class's share of the images leaves its range.

    The model's answers are facts, so it judges windows that are out of range too.
    """

    name: ClassVar[str] = "class_share"
    limits: Mapping[str, ShareRange] | float
    """A range for each class, or how far any of `classes` may move from its usual share."""
    classes: Sequence[str] | None = None

    def judge(self, seen: Observation) -> Verdict | None:
        if not (window := seen.window) or window.estimated_accuracy is None or is_frozen(window):
            return None
        if not (ranges := self._ranges(window)):
            return None
        excess = {name: _excess(window, name, ranges[name]) for name in ranges}
        outside = sorted((x for x in ranges if excess[x] >= Z_90), key=lambda x: -excess[x])
        if outside:
            # A stream's first window has only the labelled folder to tell what is usual.
            at_once = isinstance(self.limits, Mapping) and window.effective_images >= MIN_TO_BE_SURE
            sure = at_once and excess[outside[0]] >= shortfall_to_fire(len(ranges))
            summary = first_few([self._statement(window, name, ranges[name]) for name in outside])
            return Verdict(Level.CERTAIN if sure else Level.BREACH, summary, classes=outside)
        if all(_is_well_inside(window, name, ranges[name]) for name in ranges):
            return Verdict(Level.CLEAR, "each class's share of the answers is within its limits")
        return Verdict(Level.BORDERLINE, "a class's share of the answers is near its limit")

    def _ranges(self, window: WindowResult) -> dict[str, ShareRange]:
        if isinstance(limits := self.limits, Mapping):
            # A window that was stored before schema 0006 has no shares.
            return {x: limits[x] for x in limits if "share" in window.classes.get(x, ())}
        return {
            name: ShareRange(max(usual - limits, 0), min(usual + limits, 1))
            for name, figures in judged_classes(window, self.classes).items()
            if (usual := figures.get("usual_share")) is not None
        }

    def _statement(self, window: WindowResult, name: str, allowed: ShareRange) -> str:
        share, usual = window.classes[name]["share"], window.classes[name]["usual_share"]
        side, limit = ("over", allowed.upper) if share > allowed.upper else ("under", allowed.lower)
        return (
            f"answers of {quoted(name)} are {share:.1%} of {window.images} images, {side} the "
            f"limit of {limit:.1%}{'' if usual is None else f' (usually {percent(usual)})'}"
        )


def _excess(window: WindowResult, name: str, allowed: ShareRange) -> float:
    """Standard errors by which the class's share is outside its range, or 0."""
    share = window.classes[name]["share"]
    return errors_apart(share, min(max(share, allowed.lower), allowed.upper), window)


def _is_well_inside(window: WindowResult, name: str, allowed: ShareRange) -> bool:
    """Whether the share is a standard error inside its limits, or as far as their range allows."""
    share, lower, upper = map(angle, (window.classes[name]["share"], *allowed))
    margin = min(1 / math.sqrt(window.effective_images), (upper - lower) / 4)
    above_lower = allowed.lower == 0 or share >= lower + margin
    return above_lower and (allowed.upper == 1 or share <= upper - margin)
