"""From a source to closed windows."""

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from monitor.consumption import Consumption
from monitor.imaging.loading import Reading
from monitor.sampling import is_drawn
from monitor.scorer import Scorer
from monitor.scoring.window import Window
from monitor.settings import StreamSettings
from monitor.sources.base import Source
from monitor.sources.files import MISSING
from monitor.sources.item import Item, LostItem
from monitor.stages import ADMIT, MEASURE
from monitor.windowing import Windower
from storage.records import Stream

TURN_SECONDS = 1
"""Then other streams, and a request to stop, get their turn."""
STRAGGLER_SECONDS = 1
"""A period's window closes this long after its end, so that its last files have been read."""


class _Failure(NamedTuple):
    reading: Reading
    deadline: float
    """Until then, a writer may still be at work on the file."""


class Intake:
    """Images are measured as they arrive: one may be overwritten before its window closes."""

    def __init__(
        self,
        source: Source,
        scorer: Scorer,
        consumption: Consumption,
        settings: StreamSettings,
        new_totals: Callable[[Stream], None],
    ) -> None:
        self._source = source
        self._scorer = scorer
        self._consumption = consumption
        self._settings, self._new_totals = settings, new_totals
        self._windower = Windower(settings.window)
        self._closed: deque[Window] = deque()
        self._failures: dict[str, _Failure] = {}
        self._turn_size = scorer.batch_size
        self._period = self._present_period()
        # An error leaves images in these two, and the next turn goes on with them.
        self._taken: list[Item] = []
        self._unmeasured: deque[Item] = deque()
        self._held = 0
        """Images that have been taken from the source and are not stored yet."""

    @property
    def backlog(self) -> int:
        """Images that were seen and are in no stored window yet."""
        return self._source.backlog + len(self._taken) + self._held

    @property
    def idle(self) -> bool:
        return not self._closed and not self._unmeasured and not self._source.has_ready()

    def read(self) -> int:
        """Measure what is ready, and close the windows that are due. Returns how many it took."""
        started, taken = time.monotonic(), len(self._unmeasured)
        if not taken:
            size = max(self._turn_size, self._scorer.batch_size)
            self._taken = self._taken or self._source.take(size)
            taken = len(self._taken)
            if taken:
                self._admit()
        if items := list(self._unmeasured):
            self._measure(items)
        if taken >= self._scorer.batch_size:
            self._turn_size = self._next_turn_size(taken, len(items), time.monotonic() - started)
        self._closed += self._windower.expire(time.monotonic(), self._source.has_ready)
        if self._period != self._present_period() and not self._source.has_ready():
            self._period = self._present_period()
            self._closed += self._windower.end_periods(time.time())
        return taken

    def close_what_cannot_wait(self) -> None:
        """For a stop. An open window is left to the next start only if all of it will be there."""
        windows = (*self._closed, *self._windower.open_windows)
        items = (image.reading.item for window in windows for image in window.scored)
        if not all(map(self._source.would_offer_again, items)):
            self._failures.clear()
            self._closed += self._windower.flush()

    def next_window(self) -> Window | None:
        """The oldest closed window, unless one of its files may yet turn out whole."""
        if not self._closed:
            return None
        waiting = any(failure.deadline > time.monotonic() for failure in self._failures_in_next())
        return None if waiting else self._closed[0]

    def stored(self) -> None:
        """The window from `next_window` is committed."""
        for failure in self._failures_in_next():
            del self._failures[failure.reading.item.identity]
        window = self._closed.popleft()
        self._held -= len(window)
        self._consumption.finish(window.readings)
        self._source.settled([reading.item for reading in window.readings])

    @MEASURE.time()
    def _measure(self, items: list[Item]) -> None:
        for image in self._scorer.measure(items):
            self._unmeasured.popleft().release()
            self._track_failures(image.reading)
            self._consumption.begin(image.reading)
            self._closed += self._windower.add(image, time.monotonic())

    @ADMIT.time()
    def _admit(self) -> None:
        """Sort what was taken into images to measure, images to leave out, and repeats."""
        kept: list[Item] = []
        left_out: list[Item] = []
        for item in self._consumption.new(self._taken):
            (kept if self._is_wanted(item) else left_out).append(item)
        if left_out:
            self._new_totals(self._consumption.leave_out(left_out))
        unsettled = set(map(id, kept))
        self._source.settled([item for item in self._taken if id(item) not in unsettled])
        self._taken = []
        self._consumption.reserve(kept)
        self._unmeasured += kept
        self._held += len(kept)

    def _is_wanted(self, item: Item) -> bool:
        # The time gives each version of `latest.jpg` its own draw. A half-written file keeps its.
        drawn = is_drawn(f"{item.identity}\0{item.made_at}", self._settings.sample)
        return not isinstance(item, LostItem) and (drawn or item.identity in self._failures)

    def _next_turn_size(self, taken: int, measured: int, seconds: float) -> int:
        """Repeats are quick, so a turn of them says nothing of how long a turn takes."""
        telling = measured >= taken * self._settings.sample / 2
        return round(taken / seconds * TURN_SECONDS) if telling else self._turn_size

    def _present_period(self) -> float:
        window = self._settings.window
        return (time.time() - STRAGGLER_SECONDS) // window.every if window.by == "time" else 0

    def _failures_in_next(self) -> list[_Failure]:
        readings = (image.reading for image in self._closed[0].unreadable)
        latest = ((reading, self._failures.get(reading.item.identity)) for reading in readings)
        return [failure for reading, failure in latest if failure and failure.reading is reading]

    def _track_failures(self, reading: Reading) -> None:
        now, item = time.monotonic(), reading.item
        if earlier := self._failures.pop(item.identity, None):
            grew = reading.size > earlier.reading.size
            if grew or (not reading.error and now < earlier.deadline):
                self._withdraw(earlier.reading)
        if reading.error:
            wait = (
                0
                if item.stamp == MISSING
                else self._settings.write_grace - max(0, time.time() - item.touched_at)
            )
            self._failures[item.identity] = _Failure(reading, now + wait)

    def _withdraw(self, reading: Reading) -> None:
        """The file was caught half-written, so that failure was not one."""
        for window in (*self._closed, *self._windower.open_windows):
            window.unreadable = [each for each in window.unreadable if each.reading is not reading]
        self._held -= 1
        self._closed = deque(window for window in self._closed if len(window))
