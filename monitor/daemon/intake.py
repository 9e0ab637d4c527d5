"""From a source to closed windows."""

import time
from collections import deque
from typing import NamedTuple

from monitor.consumption import Consumption
from monitor.imaging.loading import Reading
from monitor.scorer import Scorer
from monitor.scoring.window import Window
from monitor.settings import StreamSettings
from monitor.sources.directory import DirectorySource
from monitor.sources.files import MISSING
from monitor.windowing import Windower

TURN_SECONDS = 1
"""Then other streams, and a request to stop, get their turn."""


class _Failure(NamedTuple):
    reading: Reading
    deadline: float
    """Until then, a writer may still be at work on the file."""


class Intake:
    """Images are measured as they arrive: one may be overwritten before its window closes."""

    def __init__(
        self,
        source: DirectorySource,
        scorer: Scorer,
        consumption: Consumption,
        settings: StreamSettings,
    ) -> None:
        self._source = source
        self._scorer = scorer
        self._consumption = consumption
        self._grace = settings.write_grace
        self._windower = Windower(settings.window)
        self._closed: deque[Window] = deque()
        self._failures: dict[str, _Failure] = {}
        self._turn_size = scorer.batch_size
        self._period_ended = False
        self._held = 0
        """Images that have been taken from the source and are not stored yet."""

    @property
    def backlog(self) -> int:
        """Images that were seen and are in no stored window yet."""
        return self._source.backlog + self._held

    @property
    def idle(self) -> bool:
        return not self._closed and not self._source.has_ready()

    def read(self) -> int:
        """Measure what is ready, and close the windows that are due. Returns how many it took."""
        started = time.monotonic()
        taken = self._source.take(self._turn_size)
        items = self._consumption.new(taken) if taken else []
        self._held += len(items)
        for image in self._scorer.measure(items):
            self._track_failures(image.reading)
            self._consumption.begin(image.reading)
            self._closed += self._windower.add(image, time.monotonic())
        if len(items) >= self._scorer.batch_size:
            rate = len(items) / (time.monotonic() - started)
            self._turn_size = max(round(rate * TURN_SECONDS), self._scorer.batch_size)
        self._closed += self._windower.expire(time.monotonic(), self._source.has_ready)
        if self._period_ended and not self._source.has_ready():
            self._period_ended = False
            self._closed += self._windower.end_periods(time.time())
        return len(taken)

    def end_period(self) -> None:
        """For the timer of windows by time. Safe from any thread."""
        self._period_ended = True

    def next_window(self) -> Window | None:
        """The oldest closed window, unless one of its files may yet turn out whole."""
        if not self._closed:
            return None
        waiting = any(failure.deadline > time.monotonic() for failure in self._failures_in_next())
        return None if waiting else self._closed[0]

    def stored(self) -> None:
        """The window from `next_window` is committed."""
        for failure in self._failures_in_next():
            del self._failures[failure.reading.item.key]
        window = self._closed.popleft()
        self._held -= len(window)
        self._consumption.finish(window.readings)

    def _failures_in_next(self) -> list[_Failure]:
        readings = (image.reading for image in self._closed[0].unreadable)
        latest = ((reading, self._failures.get(reading.item.key)) for reading in readings)
        return [failure for reading, failure in latest if failure and failure.reading is reading]

    def _track_failures(self, reading: Reading) -> None:
        now, item = time.monotonic(), reading.item
        if earlier := self._failures.pop(item.key, None):
            grew = reading.size > earlier.reading.size
            if grew or (not reading.error and now < earlier.deadline):
                self._withdraw(earlier.reading)
        if reading.error:
            wait = (
                0 if item.stamp == MISSING else self._grace - max(0, time.time() - item.touched_at)
            )
            self._failures[item.key] = _Failure(reading, now + wait)

    def _withdraw(self, reading: Reading) -> None:
        """The file was caught half-written, so that failure was not one."""
        for window in (*self._closed, *self._windower.open_windows):
            window.unreadable = [each for each in window.unreadable if each.reading is not reading]
        self._held -= 1
        self._closed = deque(window for window in self._closed if len(window))
