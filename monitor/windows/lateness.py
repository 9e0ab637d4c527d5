"""Tells the images that show a stream's present from those that only fill in its history."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from monitor.sources.item import Item
from storage.records import WindowResult

OLD_SECONDS = 900
"""An image that is older than this does not show the present."""
FIRST_REAL_DATE = 631_152_000
"""1990. A clock that was never set counts from 1970 or 1980."""
PACE_SECONDS, PACE_IMAGES, PACE_JITTER = 5, 10, 0.25


@dataclass
class _Run:
    """Images in a row that were all old, by about the same lag, when they arrived."""

    began: float
    must_last: float
    least_lag: float
    most_lag: float
    images: int = 0
    keeps_pace: bool = False
    """Whether their times advance with our clock. Copied files race ahead, or stand still."""

    def add(self, arrived: float, lag: float) -> None:
        self.least_lag, self.most_lag = min(self.least_lag, lag), max(self.most_lag, lag)
        needed = max(self.must_last, (self.most_lag - self.least_lag) / PACE_JITTER)
        self.images += 1
        self.keeps_pace |= self.images >= PACE_IMAGES and arrived - self.began >= needed

    def fits(self, lag: float) -> bool:
        return self.most_lag - OLD_SECONDS <= lag <= self.least_lag + OLD_SECONDS


class Lateness:
    """Follows a stream's newest images. One that is well behind those is late."""

    def __init__(self, latest: WindowResult | None) -> None:
        """`latest` is the last stored window that was not late."""
        self._horizon = _horizon(latest.last_image_at, latest.scored_at) if latest else -math.inf
        self._run: _Run | None = None

    @property
    def clock_lag(self) -> float:
        """How far behind the sender's clock runs, or 0 unless its images show that it does."""
        return self._run.least_lag if self._run and self._run.keeps_pace else 0

    def mark(self, items: Sequence[Item], now: float) -> None:
        """Sets `late` on each, and dates those from an unset clock by their arrival."""
        for item in items:
            arrived = min(item.touched_at or now, now)
            if item.made_at < FIRST_REAL_DATE:
                item.made_at = arrived
            self._follow(arrived, item.made_at)
        # A clock that was set back, ours or the sender's, takes the present back with it.
        self._horizon = min(self._horizon, _horizon(now - self.clock_lag, now))
        for item in items:
            item.late = item.made_at < self._horizon
            self._horizon = max(self._horizon, _horizon(item.made_at, now))

    def _follow(self, arrived: float, made_at: float) -> None:
        if (lag := arrived - made_at) <= OLD_SECONDS:
            self._run = None
            return
        if not self._run or not self._run.fits(lag):
            # A short copy can keep pace by chance, and must not pass for a clock that was set back.
            must_last = OLD_SECONDS if made_at < self._horizon else PACE_SECONDS
            self._run = _Run(arrived, must_last, lag, lag)
        self._run.add(arrived, lag)


def _horizon(made_at: float, seen_at: float) -> float:
    """Images from before this are late. A feed that is always a day behind gets a day's slack."""
    return made_at - max(OLD_SECONDS, seen_at - made_at)
