"""From a source to closed windows."""

import time
from collections import deque

from monitor.consumption import Consumption
from monitor.imaging.loading import Reading
from monitor.scorer import Scorer
from monitor.scoring.window import Window
from monitor.settings import StreamSettings
from monitor.sources.directory import DirectorySource
from monitor.sources.files import MISSING
from monitor.windowing import Windower

BATCHES_PER_TURN = 16
"""Then other streams, and a request to stop, get their turn."""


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
        self._unfinished: dict[str, float] = {}
        """Files that failed to decode while a writer may be at work, and when we stop waiting."""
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
        taken = self._source.take(BATCHES_PER_TURN * self._scorer.batch_size)
        items = self._consumption.new(taken) if taken else []
        self._held += len(items)
        for image in self._scorer.measure(items):
            self._forget_unfinished(image.reading)
            self._note_if_unfinished(image.reading)
            self._consumption.begin(image.reading)
            self._closed += self._windower.add(image, time.monotonic())
        self._closed += self._windower.expire(time.monotonic(), self._source.has_ready)
        if self._period_ended and not self._source.has_ready():
            self._period_ended = False
            self._closed += self._windower.end_period()
        return len(taken)

    def end_period(self) -> None:
        """For the timer of windows by time. Safe from any thread."""
        self._period_ended = True

    def next_window(self) -> Window | None:
        """The oldest closed window, unless one of its files may yet turn out whole."""
        if not self._closed:
            return None
        keys = (image.reading.item.key for image in self._closed[0].unreadable)
        waiting = any(self._unfinished.get(key, 0) > time.monotonic() for key in keys)
        return None if waiting else self._closed[0]

    def stored(self) -> None:
        """The window from `next_window` is committed."""
        window = self._closed.popleft()
        self._held -= len(window)
        self._consumption.finish(window.readings)
        for image in window.unreadable:
            self._unfinished.pop(image.reading.item.key, None)

    def _note_if_unfinished(self, reading: Reading) -> None:
        if reading.error:
            age = max(0, time.time() - reading.item.touched_at)
            wait = 0 if reading.item.stamp == MISSING else self._grace - age
            self._unfinished[reading.item.key] = time.monotonic() + wait

    def _forget_unfinished(self, newer: Reading) -> None:
        """A file that changed after it failed was caught half-written: that failure is not one."""
        if self._unfinished.pop(newer.item.key, None) is None:
            return
        for window in (*self._closed, *self._windower.open_windows):
            kept = [old for old in window.unreadable if old.reading.item.key != newer.item.key]
            self._held -= len(window.unreadable) - len(kept)
            window.unreadable = kept
        self._closed = deque(window for window in self._closed if len(window))
