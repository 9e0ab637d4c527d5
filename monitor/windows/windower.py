"""Which window an image belongs to, and when a window closes. The caller supplies the clock."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from monitor.config.settings import MAX_UNCOUNTED_WINDOW, MIN_IMAGES, WindowSettings
from monitor.windows.window import Measured, Window


@dataclass
class _Open:
    window: Window
    period: float
    opened_at: float
    added_at: float


class Windower:
    """Holds a stream's open windows, and closes them by count, time or folder."""

    def __init__(self, settings: WindowSettings) -> None:
        self._settings = settings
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
            if folder in self._open and period > self._open[folder].period:
                closed.append(self._open.pop(folder).window)
        if folder not in self._open:
            self._open[folder] = _Open(Window(folder), period, now, now)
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
        settings = self._settings
        due = [
            folder
            for folder, entry in self._open.items()
            if (settings.by == "count" and now - entry.opened_at >= settings.timeout)
            or (settings.by == "folder" and now - entry.added_at >= settings.settle)
        ]
        closed = [self._open.pop(folder).window for folder in due if not more_coming(folder)]
        return [window for window in closed if len(window)]

    def end_periods(self, clock: float) -> list[Window]:
        """Closes a window by time whose period is over. Late images of it join the next."""
        entry, present = self._open.get(""), clock // self._settings.every
        # If that period lies in the future, the clock has been set back.
        self._first_unfinished_period = min(self._first_unfinished_period, present)
        if entry is None or entry.period == present:
            return []
        self._first_unfinished_period = min(entry.period + 1, present)
        return self.flush()

    def flush(self) -> list[Window]:
        closed = [window for window in self.open_windows if len(window)]
        self._open.clear()
        return closed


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
