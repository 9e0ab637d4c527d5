"""From a source to closed windows."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from monitor.config.settings import StreamSettings
from monitor.imaging.loading import Reading
from monitor.reporting.stage_timings import ADMIT, MEASURE
from monitor.sources.files import MISSING
from monitor.sources.item import Item, LostItem
from monitor.sources.live.base import Source
from monitor.sources.sampling import is_drawn
from monitor.windows.ledger import Ledger
from monitor.windows.scorer import Scorer
from monitor.windows.window import Window
from monitor.windows.windower import Windower
from storage.records import Stream

TURN_SECONDS, LONE_TURN_SECONDS = 1, 5
"""Then other streams get their turn. With none that waits it is longer: cores idle at its ends."""
TAKEN_AT_ONCE = 500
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
        consumption: Ledger,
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
        self._period = self._present_period()
        # An error leaves images in these three, and the next turn goes on with them.
        self._taken: list[Item] = []
        self._admitted: deque[Item] = deque()
        self._measuring: deque[Item] = deque()
        self._aside = 0.0
        """Seconds of this turn that went to other stages than measuring."""
        self._held = 0
        """Images that have been taken from the source and are not stored yet."""

    @property
    def backlog(self) -> int:
        """Images that were seen and are in no stored window yet."""
        return self._source.backlog + len(self._taken) + self._held

    @property
    def waiting(self) -> bool:
        """Whether a turn would have images to work on, now or in a moment."""
        return not self.idle or (self._source.backlog > 0 and not self._source.problem)

    @property
    def idle(self) -> bool:
        return not self._closed and not self._has_unread()

    def read(self, store: Callable[[], None], others_wait: Callable[[], bool]) -> bool:
        """Measure what is ready, and close the windows that are due. Returns whether any was.

        `store` is called as windows close, so that it overlaps with the batches that follow.
        """
        self._admitted.extendleft(reversed(self._measuring))
        self._measuring.clear()
        worked = bool(self._admitted) or self._take()
        if self._admitted:
            self._measure(store, others_wait)
        self._closed += self._windower.expire(time.monotonic(), self._has_unread)
        if self._period != self._present_period() and not self._has_unread():
            self._period = self._present_period()
            self._closed += self._windower.end_periods(time.time())
        return worked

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

    def _has_unread(self, folder: str = "") -> bool:
        held = (*self._measuring, *self._admitted, *self._taken)
        return any(folder in ("", item.folder) for item in held) or self._source.has_ready(folder)

    def _measure(self, store: Callable[[], None], others_wait: Callable[[], bool]) -> None:
        started, self._aside = time.monotonic(), 0
        for image in self._scorer.measure(self._run(started, others_wait)):
            self._measuring.popleft().release()
            self._track_failures(image.reading)
            self._consumption.begin(image.reading)
            if closed := self._windower.add(image, time.monotonic()):
                self._closed += closed
                with self._set_aside():
                    store()
        MEASURE.observe(time.monotonic() - started - self._aside)

    def _run(self, started: float, others_wait: Callable[[], bool]) -> Iterator[Item]:
        """Whole batches, taken as the scorer asks for them, until the turn is over."""
        while True:
            size = self._scorer.batch_size
            if len(self._admitted) >= size or not self._take():
                if not self._admitted:
                    return
                for _ in range(min(size, len(self._admitted))):
                    self._measuring.append(item := self._admitted.popleft())
                    yield item
            lasted = time.monotonic() - started
            if lasted >= LONE_TURN_SECONDS or (lasted >= TURN_SECONDS and others_wait()):
                return

    def _take(self) -> bool:
        """Returns whether there was anything to admit."""
        with self._set_aside():
            most = max(TAKEN_AT_ONCE, self._scorer.batch_size)
            self._taken = self._taken or self._source.take(most)
            # Whether it is another version of the same image is known only once that one is read.
            if not self._taken or self._consumption.any_reserved(self._taken):
                return False
            self._admit()
            return True

    @contextmanager
    def _set_aside(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._aside += time.monotonic() - started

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
        self._admitted += kept
        self._held += len(kept)

    def _is_wanted(self, item: Item) -> bool:
        # The time gives each version of `latest.jpg` its own draw. A half-written file keeps its.
        drawn = is_drawn(f"{item.identity}\0{item.made_at}", self._settings.sample)
        return not isinstance(item, LostItem) and (drawn or item.identity in self._failures)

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
