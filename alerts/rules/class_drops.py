"""The rules on each class's recall and precision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, ClassVar, NamedTuple

from alerts.rules.base import Level, Observation, Verdict
from alerts.wording import first_few, percent, quoted
from storage.records import ClassFigures, WindowResult, iso_time, known_estimate

DEFAULT_CLASS_DROP = 0.1
MOST_CLASSES_BY_DEFAULT = 20
"""A model with more classes has only those judged that the config names."""
FALSE_ALARMS = 0.001
"""For each healthy window, over both figures of all judged classes together."""
PATIENCE_WINDOWS = 20
"""An alert does not wait for news of a class that has too few images in more windows than this."""


def shortfall_to_fire(classes: int) -> float:
    """Returns the standard errors by which a figure must be under its reference to fire."""
    return NormalDist().inv_cdf(1 - FALSE_ALARMS / (2 * classes))


def judged_classes(window: WindowResult, named: Sequence[str] | None) -> dict[str, ClassFigures]:
    """Returns the figures of the named classes, or with no names, of all if they are few."""
    if named is None:
        return window.classes if len(window.classes) <= MOST_CLASSES_BY_DEFAULT else {}
    return {name: window.classes[name] for name in named if name in window.classes}


class _Standing(NamedTuple):
    """How one class's recall or precision compares with its reference."""

    name: str
    gap: float
    shortfall: float


@dataclass(frozen=True)
class ClassDrop:
    """Fires when a figure of some class is `drop` under its reference, and chance is ruled out.

    It resolves when no class is even half way to firing. Evidence also fades when a class grows
    scarce or its interval widens, so the class that was worst must be seen to come back. The
    verdict's memory is that class's place in the model's order, from 1.
    """

    name: ClassVar[str]
    figure: ClassVar[str]
    meaning: ClassVar[str]
    drop: float
    classes: Sequence[str] | None = None

    def judge(self, seen: Observation) -> Verdict | None:
        if not (window := seen.window) or known_estimate(window) is None:
            return None
        judged = judged_classes(window, self.classes)
        if not any(each.get("windows") for each in judged.values()):
            return None
        enough, order = shortfall_to_fire(len(judged)), list(window.classes)
        standings = {
            name: standing for name in judged if (standing := self._standing(name, judged[name]))
        }

        def past(part: float) -> list[str]:
            """The classes that are that part of the way to firing, worst first."""
            return [
                each.name
                for each in sorted(standings.values(), key=lambda each: -each.gap)
                if each.gap >= part * self.drop and each.shortfall >= part * enough
            ]

        if dropped := past(1):
            summary, worst = self._summary(window, dropped), order.index(dropped[0]) + 1
            return Verdict(Level.CERTAIN, summary, memory=worst, classes=dropped)
        if low := past(0.5):
            return Verdict(Level.BORDERLINE, self._summary(window, low), seen.memory)
        awaited = dict(enumerate(order, 1)).get(int(seen.memory))
        if awaited is None or awaited not in judged:
            return Verdict(Level.CLEAR, f"no judged class's {self.figure} is clearly down")
        if awaited in standings and standings[awaited].gap < self.drop / 2:
            return Verdict(Level.CLEAR, f"it has come back: {self._summary(window, [awaited])}")
        unsure = f"the {self.figure} of {quoted(awaited)} has not been seen to recover"
        if (windows := judged[awaited]["windows"] or 0) <= PATIENCE_WINDOWS:
            return Verdict(Level.BORDERLINE, unsure, seen.memory)
        return Verdict(Level.CLEAR, f"{unsure}, but {windows} windows have too few of it to tell")

    def _standing(self, name: str, figures: Mapping[str, Any]) -> _Standing | None:
        keys = (self.figure, f"reference_{self.figure}", f"{self.figure}_shortfall")
        value, reference, shortfall = (figures[key] for key in keys)
        if None in (value, reference, shortfall):
            return None
        return _Standing(name, round(reference - value, 9), shortfall)

    def _summary(self, window: WindowResult, names: Sequence[str]) -> str:
        statements = [self._statement(name, window.classes[name]) for name in names]
        return f"{first_few(statements)}. {self.figure.capitalize()} is {self.meaning}"

    def _statement(self, name: str, figures: Mapping[str, Any]) -> str:
        value, lower, upper, reference = (
            percent(figures[key.format(self.figure)])
            for key in ("{}", "{}_lower", "{}_upper", "reference_{}")
        )
        pooled = f" over {figures['windows']} windows since {iso_time(figures['first_image_at'])}"
        return (
            f"{self.figure} of {quoted(name)} is {value} (90% interval {lower} to {upper})"
            f"{pooled if figures['windows'] > 1 else ''}, against a reference of {reference}"
        )


class RecallDrop(ClassDrop):
    """Fires when the model misses more of a class's images than it did."""

    name: ClassVar[str] = "recall_drop"
    figure: ClassVar[str] = "recall"
    meaning: ClassVar[str] = "the share of a class's images that the model finds"


class PrecisionDrop(ClassDrop):
    """Fires when more of the model's answers of a class are wrong than were."""

    name: ClassVar[str] = "precision_drop"
    figure: ClassVar[str] = "precision"
    meaning: ClassVar[str] = "the share of the model's answers of a class that are right"
