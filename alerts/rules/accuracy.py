"""The rules on a window's estimated accuracy."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from alerts.rules.base import MIN_TO_BE_SURE, Level, Observation, Verdict
from storage.records import WindowResult, known_estimate

HYSTERESIS = 0.02
"""How far past its line an estimate must come back, so that an alert does not flap."""
MIN_TO_CONFIRM = 200
"""Independent images needed for a doubted low estimate to count in a run of breaches."""
Z_90 = 1.645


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


@dataclass(frozen=True)
class AccuracyBelow:
    """Fires when the estimated accuracy is under a fixed threshold."""

    name: ClassVar[str] = "accuracy_below"
    threshold: float

    def judge(self, seen: Observation) -> Verdict | None:
        return _judge_accuracy(seen, "the threshold", self.threshold, 0, doubt_above=1)


@dataclass(frozen=True)
class AccuracyDrop:
    """Fires when the estimated accuracy is more than `drop` under the reference accuracy."""

    name: ClassVar[str] = "accuracy_drop"
    drop: float

    def judge(self, seen: Observation) -> Verdict | None:
        if not seen.window:
            return None
        reference = seen.window.reference_accuracy
        # An interval that only just misses the reference fits a harmless drop of a point or two.
        sure_under = reference - self.drop / 2
        return _judge_accuracy(seen, "the reference", reference, self.drop, sure_under)


def _judge_accuracy(
    seen: Observation, name: str, mark: float, allowance: float, doubt_above: float
) -> Verdict | None:
    """Compares the estimate with the line at `mark - allowance`.

    A low estimate is doubted if its interval reaches over `doubt_above`. The verdict's memory is 1
    if the present run of low windows has one that is beyond doubt.
    """
    if not (window := seen.window) or not (figures := _figures(window)):
        return None
    estimate, _, upper = figures
    line = mark - allowance
    # A line close to the reference leaves little room: a healthy model must be able to resolve.
    margin = min(HYSTERESIS, max(0, window.reference_accuracy - line) / 2)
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
        f"estimated accuracy is {figures} over {window.images} images; {name} is {mark:.1%}",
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
        shortfall = window.reference_accuracy - self.drop - figures.estimate
        step = max(-self.most_a_window, min(shortfall / standard_error, self.most_a_window))
        # Capped, so that a long decline takes no longer to resolve than a short one.
        memory = max(0, min(seen.memory + step, self.enough))
        level = {0: Level.CLEAR, self.enough: Level.CERTAIN}.get(memory, Level.BORDERLINE)
        summary = (
            f"accuracy has {'settled' if memory else 'come back from'} more than "
            f"{100 * self.drop:g} points under the reference of {window.reference_accuracy:.1%}; "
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
    bad_drop: ClassVar[float] = 0.15

    def judge(self, seen: Observation) -> Verdict | None:
        if not (window := seen.window) or not (figures := _figures(window)):
            return None
        reference = window.reference_accuracy
        healthy, bad = reference - self.healthy_margin, reference - self.bad_drop
        facts = (
            f"estimated accuracy is {figures} over {window.images} images; "
            f"the reference is {reference:.1%}"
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
