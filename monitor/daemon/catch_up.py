"""Telling history from the present. While a stream catches up, nobody is paged."""

import math

from monitor.windows.lateness import OLD_SECONDS
from storage.records import WindowResult

QUIET_SECONDS = 5


class CatchUp:
    """Tracks whether a stream is still working through old images."""

    def __init__(self) -> None:
        self._left: float = math.inf
        """Images of an old backlog that are not stored yet. Unknown until the first scan."""
        self._racing = False
        """Whether old files are being copied in, faster than they were made."""
        self._last_old: WindowResult | None = None
        self._busy_at = -math.inf

    @property
    def active(self) -> bool:
        return self._left > 0 or self._racing

    @property
    def ends_by_itself(self) -> bool:
        """Whether it is active, and waits for nothing but a quiet moment."""
        return self.active and math.isfinite(self._left)

    def found_backlog(self, images: int) -> None:
        self._left = images

    def saw_window(self, window: WindowResult, backlog: int, clock_lag: float = 0) -> None:
        """Call before a window is stored, so that `backlog` includes its images."""
        if window.late:
            self._left = max(0, self._left - window.images - window.unreadable)
            return
        age, last = window.scored_at - window.last_image_at - clock_lag, self._last_old
        old = age > OLD_SECONDS
        # Images that arrive later do not extend a catch-up, or a slow daemon would never page.
        left = self._left or (backlog if old else 0)
        self._left = max(0, left - window.images - window.unreadable)
        # A camera whose clock is slow is old by the same amount each time, and is not racing.
        self._racing = old and (
            last is None
            or window.last_image_at - last.last_image_at > 2 * (window.scored_at - last.scored_at)
        )
        self._last_old = window if old else None

    def saw_turn(self, now: float, *, idle: bool) -> None:
        if not idle:
            self._busy_at = now
        elif math.isfinite(self._left):
            self._left = 0
            self._racing &= now - self._busy_at < QUIET_SECONDS
