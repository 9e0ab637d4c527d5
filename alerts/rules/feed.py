"""The rules on the feed itself: whether images come, can be read, and can be judged."""

from dataclasses import dataclass
from typing import ClassVar

from alerts.rules.base import MIN_TO_BE_SURE, Level, Observation, Verdict
from storage.records import is_frozen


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
