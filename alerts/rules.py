"""The alert rules: pure functions from an observation to a verdict."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, Literal, NamedTuple, Protocol

from storage.records import WindowResult, is_frozen, known_estimate

HYSTERESIS = 0.02
"""How far past its line an estimate must come back, so that an alert does not flap."""
MIN_TO_BE_SURE = 30
"""Independent images needed to fire at once: a few repeated frames can miss their interval."""
MIN_TO_CONFIRM = 200
"""Independent images needed for a doubted low estimate to count in a run of breaches."""
Z_90 = 1.645

Severity = Literal["critical", "warning"]


class Level(Enum):
    """How strongly one observation says that a rule should fire."""

    CLEAR = auto()
    BORDERLINE = auto()
    """Not enough to fire, and not enough to resolve."""
    DOUBTED = auto()
    """Counts towards a run of breaches, and cannot complete it."""
    BREACH = auto()
    """Fires when it lasts."""
    CERTAIN = auto()
    """Fires at once."""


@dataclass(frozen=True)
class Verdict:
    """A rule's judgement of one observation, with a summary for people."""

    level: Level
    summary: str
    memory: float = 0
    """A number that the rule gets back as the next observation's `memory`."""
    lasted: float = 0
    """Seconds for which the condition has already held."""


@dataclass(frozen=True)
class Observation:
    """The facts about a stream that a rule judges at one moment."""

    window: WindowResult | None
    """The window that has just closed, or None when only time has passed."""
    seconds_without_estimate: float = 0
    backlog: tuple[int, int, int] | None = None
    """Images unread at the start of the rule's period, half way, and now."""
    memory: float = 0


class Rule(Protocol):
    """The interface of an alert rule: a name, and a judgement of each observation."""

    name: ClassVar[str]

    def judge(self, seen: Observation) -> Verdict | None:
        """None when the observation says nothing either way."""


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


@dataclass(frozen=True)
class OutOfRange:
    """Fires when the images are unlike anything that calibration saw.

    No accuracy rule judges such a window, so this one fires as soon as they would on a collapse.
    """

    name: ClassVar[str] = "out_of_range"

    def judge(self, seen: Observation) -> Verdict | None:
        if not seen.window or seen.window.estimated_accuracy is None:
            return None
        if seen.window.out_of_range:
            sure = seen.window.effective_images >= MIN_TO_BE_SURE
            level = Level.CERTAIN if sure else Level.BREACH
            return Verdict(level, "the images are unlike anything that calibration saw")
        return Verdict(Level.CLEAR, "the images are within what calibration saw")


@dataclass(frozen=True)
class FrozenFeed:
    """Fires when a window shows the same frame again and again."""

    name: ClassVar[str] = "frozen_feed"

    def judge(self, seen: Observation) -> Verdict | None:
        if not seen.window or seen.window.estimated_accuracy is None:
            return None
        images, distinct = seen.window.images, seen.window.distinct_images
        if is_frozen(seen.window):
            return Verdict(Level.CERTAIN, f"{images} images show the same frame, or nearly all do")
        level = Level.CLEAR if seen.window.effective_images >= 1.5 else Level.BORDERLINE
        return Verdict(level, f"{distinct} of {images} images are distinct")


@dataclass(frozen=True)
class Unreadable:
    """Fires when at least `share` of a window's images cannot be read."""

    name: ClassVar[str] = "unreadable"
    share: float
    least: ClassVar[int] = 5
    """The fewest unreadable images that fire, so that one bad file in a small window does not."""

    def judge(self, seen: Observation) -> Verdict | None:
        if not seen.window:
            return None
        unreadable = seen.window.unreadable
        total = unreadable + seen.window.images
        if unreadable >= max(self.least, self.share * total):
            level = Level.CERTAIN
        else:
            level = Level.CLEAR if unreadable < self.share * total / 2 else Level.BORDERLINE
        return Verdict(level, f"{unreadable} of {total} images could not be read")


@dataclass(frozen=True)
class NoData:
    """Fires when there has been no estimate for `seconds`.

    It counts estimates, not images: a trickle too thin to estimate also leaves the team blind.
    """

    name: ClassVar[str] = "no_data"
    seconds: float

    def judge(self, seen: Observation) -> Verdict | None:
        if seen.window and seen.window.estimated_accuracy is not None:
            return Verdict(Level.CLEAR, "estimates have resumed")
        if seen.seconds_without_estimate < self.seconds:
            return None
        return Verdict(
            Level.CERTAIN,
            f"too few images for an estimate in {round(self.seconds / 60, 2):g} minutes",
            lasted=seen.seconds_without_estimate,
        )


@dataclass(frozen=True)
class Backlog:
    """Fires when the number of unread images has kept growing for `seconds`."""

    name: ClassVar[str] = "backlog"
    seconds: float
    least: ClassVar[int] = 100

    def judge(self, seen: Observation) -> Verdict | None:
        if seen.backlog is None:
            return None
        start, middle, now = seen.backlog
        minutes = f"{round(self.seconds / 60, 2):g} minutes"
        if start < middle < now and middle >= self.least:
            summary = f"unread images grew from {start} to {now} in {minutes}"
            return Verdict(Level.CERTAIN, summary, lasted=self.seconds)
        if now < self.least or start > middle > now:
            return Verdict(Level.CLEAR, "scoring is catching up")
        return None


SUMMARY_GIVES_ESTIMATE = frozenset(
    {AccuracyBelow.name, AccuracyDrop.name, Decline.name, Unverified.name}
)
"""Rules whose summaries state the estimate and its interval. Other rules' messages add a line."""

WARNINGS = frozenset({Unverified.name})
"""Rules that need wake nobody. deploy/prometheus/relay.rules.yml names the same ones."""


def severity_of(rule: str) -> Severity:
    return "warning" if rule in WARNINGS else "critical"
