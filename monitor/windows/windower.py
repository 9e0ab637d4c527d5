"""Which window an image belongs to, and when a window closes. The caller supplies the clock."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from monitor.config.settings import MAX_UNCOUNTED_WINDOW, MIN_IMAGES, WindowSettings
from monitor.windows.window import Measured, Window

CARRY_SECONDS = 7 * 86400
"""The longest that a small window waits for more images."""


@dataclass
class _Open:
    window: Window
    period: float
    opened_at: float
    added_at: float


class Windower:
    """Holds a stream's open windows, and closes them by count, time or folder."""

    def __init__(
        self, settings: WindowSettings, *, carry: bool = False, late: bool = False
    ) -> None:
        """With `carry`, a window that is too small for an estimate stays open past its time."""
        self._settings, self._late = settings, late
        self._carry = carry and (settings.by == "time" or settings.size >= MIN_IMAGES)
        self._open: dict[str, _Open] = {}
        self._first_unfinished_period = -math.inf

    @property
    def open_windows(self) -> list[Window]:
        return [entry.window for entry in self._open.values()]

    def add(self, image: Measured, now: float = 0) -> list[Window]:
        """Returns the windows that this image closes."""
        settings, item = self._settings, image.reading.item
        folder = item.folder if settings.by == "folder" else ""
        closed, period = [], 0.0
        if settings.by == "time":
            period = max(item.made_at // settings.every, self._first_unfinished_period)
            if (earlier := self._open.get(folder)) and period > earlier.period:
                if self._is_carried(earlier, item.made_at):
                    earlier.period = period
                else:
                    closed.append(self._open.pop(folder).window)
        if folder not in self._open:
            self._open[folder] = _Open(Window(folder, late=self._late), period, now, now)
        entry = self._open[folder]
        entry.window.add(image)
        entry.added_at = now
        full = settings.size if settings.by == "count" else MAX_UNCOUNTED_WINDOW
        if len(entry.window.scored) >= full or len(entry.window.unreadable) >= max(
            full, MIN_IMAGES
        ):
            closed.append(self._open.pop(folder).window)
        return [window for window in closed if len(window)]

    def expire(self, now: float, more_coming: Callable[[str], bool]) -> list[Window]:
        """Closes and returns the windows that timed out, or whose folder went quiet.

        `more_coming` says whether unread images wait in a folder ("" is anywhere). While they do,
        a window is short only because scoring is behind, and stays open.
        """
        due = [folder for folder, entry in self._open.items() if now >= self._expiry(entry)]
        closed = [self._open.pop(folder).window for folder in due if not more_coming(folder)]
        return [window for window in closed if len(window)]

    @property
    def next_expiry(self) -> float:
        return min(map(self._expiry, self._open.values()), default=math.inf)

    def end_periods(self, clock: float) -> list[Window]:
        """Closes a window by time whose period is over. Stragglers of it join the next."""
        entry, present = self._open.get(""), clock // self._settings.every
        # If that period lies in the future, the clock has been set back.
        self._first_unfinished_period = min(self._first_unfinished_period, present)
        if entry is None or entry.period == present:
            return []
        self._first_unfinished_period = min(entry.period + 1, present)
        return [] if self._is_carried(entry, clock) else self.flush()

    def flush(self) -> list[Window]:
        closed = [window for window in self.open_windows if len(window)]
        self._open.clear()
        return closed

    def _expiry(self, entry: _Open) -> float:
        settings = self._settings
        if settings.by == "count":
            carried_for = CARRY_SECONDS if self._is_small(entry.window) else 0
            return entry.opened_at + max(settings.timeout, carried_for)
        return entry.added_at + settings.settle if settings.by == "folder" else math.inf

    def _is_carried(self, entry: _Open, clock: float) -> bool:
        if not self._is_small(entry.window):
            return False
        return clock - entry.window.scored[0].reading.item.made_at < CARRY_SECONDS

    def _is_small(self, window: Window) -> bool:
        """One of mostly unreadable files is not carried: the `unreadable` rule must see it."""
        return self._carry and len(window.unreadable) < len(window.scored) < MIN_IMAGES


def split_into_windows(images: Iterable[Measured], settings: WindowSettings) -> Iterator[Window]:
    """Splits a finite run of images. For windows by folder, it must be sorted by folder."""
    windower = Windower(settings)
    folder = None
    for image in images:
        if settings.by == "folder" and image.reading.item.folder != folder:
            folder = image.reading.item.folder
            yield from windower.flush()
        yield from windower.add(image)
    yield from windower.flush()
