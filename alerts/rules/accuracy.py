"""The rules on a window's estimated accuracy."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from alerts.rules.base import MIN_TO_BE_SURE, Z_90, Level, Observation, Verdict
from storage.records import BAD_DROP, WindowResult, expected_accuracy, known_estimate

HYSTERESIS = 0.02
"""How far past its line an estimate must come back, so that an alert does not flap."""
MIN_TO_CONFIRM = 200
"""Independent images needed for a doubted low estimate to count in a run of breaches."""


class _Figures(NamedTuple):
    """A window's estimate and its interval."""

    estimate: float
    lower: float
    upper: float

    def __str__(self) -> str:
        return f"{self.estimate:.1%} (90% interval {self.lower:.1%} to {self.upper:.1%})"


def _figures(window: WindowResult) -> _Figures | None:
    """None if the window has no estimate, or is out of range or frozen: other rules judge those."""
    estimate, lower, upper = known_estimate(window), window.lower, window.upper
    if estimate is None or lower is None or upper is None:
        return None
    return _Figures(estimate, lower, upper)


def _reference(window: WindowResult) -> str:
    expected, usual = f"{expected_accuracy(window):.1%}", f"{window.reference_accuracy:.1%}"
    return (
        usual if expected == usual else f"{expected} at this class mix ({usual} at the usual one)"
    )


@dataclass(frozen=True)
class AccuracyBelow:
    """Fires when the estimated accuracy is under a fixed threshold."""

    name: ClassVar[str] = "accuracy_below"
    threshold: float

    def judge(self, seen: Observation) -> Verdict | None:
        if not seen.window:
            return None
        against = f"the threshold is {self.threshold:.1%}"
        room = seen.window.reference_accuracy - self.threshold
        return _judge_accuracy(seen, against, self.threshold, room, doubt_above=1)


@dataclass(frozen=True)
class AccuracyDrop:
    """Fires when the estimated accuracy is more than `drop` under the expected accuracy."""

    name: ClassVar[str] = "accuracy_drop"
    drop: float

    def judge(self, seen: Observation) -> Verdict | None:
        if not seen.window:
            return None
        expected = expected_accuracy(seen.window)
        # An interval that only just misses the reference fits a harmless drop of a point or two.
        sure_under = expected - self.drop / 2
        against = f"the reference is {_reference(seen.window)}"
        return _judge_accuracy(seen, against, expected - self.drop, self.drop, sure_under)


def _judge_accuracy(
    seen: Observation, against: str, line: float, room: float, doubt_above: float
) -> Verdict | None:
    """Compares the estimate with a line that is `room` under a healthy model's accuracy.

    A low estimate is doubted if its interval reaches over `doubt_above`. The verdict's memory is 1
    if the present run of low windows has one that is beyond doubt.
    """
    if not (window := seen.window) or not (figures := _figures(window)):
        return None
    estimate, _, upper = figures
    # A line close to the reference leaves little room: a healthy model must be able to resolve.
    margin = min(HYSTERESIS, max(0, room) / 2)
    if upper < line:
        level = Level.CERTAIN if window.effective_images >= MIN_TO_BE_SURE else Level.BREACH
    elif estimate < line and upper <= doubt_above:
        level = Level.BREACH
    elif estimate < line and window.effective_images >= MIN_TO_CONFIRM:
        level = Level.BREACH if seen.memory else Level.DOUBTED
    elif estimate < line + margin:
        level = Level.BORDERLINE
    else:
        level = Level.CLEAR
    return Verdict(
        level,
        f"estimated accuracy is {figures} over {window.images} images; {against}",
        memory=1.0 if level in (Level.BREACH, Level.CERTAIN) else 0.0,
    )


@dataclass(frozen=True)
class Decline:
    """Fires on a small drop that lasts.

    It is a CUSUM test: it adds up how far each window is under the line, in standard errors.
    """

    name: ClassVar[str] = "decline"
    drop: float
    enough: ClassVar[float] = 4
    most_a_window: ClassVar[float] = 1.5
    """The most that one window adds, so that firing takes three and one wild window cannot."""

    def judge(self, seen: Observation) -> Verdict | None:
        if not (window := seen.window) or not (figures := _figures(window)):
            return None
        standard_error = max((figures.upper - figures.lower) / (2 * Z_90), 0.005)
        shortfall = expected_accuracy(window) - self.drop - figures.estimate
        step = max(-self.most_a_window, min(shortfall / standard_error, self.most_a_window))
        # Capped, so that a long decline takes no longer to resolve than a short one.
        memory = max(0, min(seen.memory + step, self.enough))
        level = {0: Level.CLEAR, self.enough: Level.CERTAIN}.get(memory, Level.BORDERLINE)
        summary = (
            f"accuracy has {'settled' if memory else 'come back from'} more than "
            f"{100 * self.drop:g} points under the reference of {_reference(window)}; "
            f"it is {figures}"
        )
        return Verdict(level, summary, memory)


@dataclass(frozen=True)
class Unverified:
    """Fires when the images have changed, and the interval spans both health and a bad drop.

    The verdict's memory is 1 after a breach. Whether images have changed is a yes or no that can
    flicker, so one unchanged window straight after a breach does not resolve the alert.
    """

    name: ClassVar[str] = "unverified"
    healthy_margin: ClassVar[float] = 0.03

    def judge(self, seen: Observation) -> Verdict | None:
        if not (window := seen.window) or not (figures := _figures(window)):
            return None
        expected = expected_accuracy(window)
        healthy, bad = expected - self.healthy_margin, expected - BAD_DROP
        facts = (
            f"estimated accuracy is {figures} over {window.images} images; "
            f"the reference is {_reference(window)}"
        )
        if window.images_changed and figures.upper >= healthy and figures.lower <= bad:
            summary = (
                "the images have changed, and the monitor cannot tell whether accuracy has "
                f"dropped: {facts}. Please label some: draw them with `monitor sample`, and "
                "hand them in with `monitor label`"
            )
            return Verdict(Level.BREACH, summary, memory=1)
        if figures.upper < healthy - HYSTERESIS:
            return Verdict(Level.CLEAR, f"it is now clear that accuracy has dropped: {facts}")
        if figures.lower > bad + HYSTERESIS:
            return Verdict(Level.CLEAR, f"a large drop is now ruled out: {facts}")
        if not window.images_changed and not seen.memory:
            return Verdict(Level.CLEAR, f"the images are like the reference images again: {facts}")
        return Verdict(Level.BORDERLINE, facts)
