"""The first half of a live stream: from its source to closed windows."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from monitor.common.background import within
from monitor.config.settings import StreamSettings
from monitor.imaging.loading import Reading
from monitor.reporting.stage_timings import ADMIT, MEASURE
from monitor.sources.files import MISSING
from monitor.sources.item import Item, LostItem
from monitor.sources.live.base import Source, StreamContext
from monitor.sources.sampling import is_drawn
from monitor.windows.lateness import Lateness
from monitor.windows.ledger import Ledger, entries_of, entry_of
from monitor.windows.measurer import Measurer
from monitor.windows.pending import PendingImage
from monitor.windows.window import Measured, Window
from monitor.windows.windower import Windower
from storage.database import Database
from storage.records import LedgerEntry, Stream, WindowResult

TURN_SECONDS = 1
"""How long a stream measures before it gives way to another that has images waiting."""
LONE_TURN_SECONDS = 5
"""The same while no other stream waits. It is longer because cores idle at the end of a turn."""
DRAIN_SECONDS = 2
"""How long a turn may overrun to finish its batches. Slower ones go on in the next turn."""
TAKEN_AT_ONCE = 500
STRAGGLER_SECONDS = 1
"""A window by time closes this long after its period ends, so that its last files are in it."""


class ClosedWindow(NamedTuple):
    """A window that is ready to be scored, and the ledger entries to store with its result."""

    window: Window
    entries: dict[str, LedgerEntry]


ClosedWindows = Generator[ClosedWindow, None, None]
"""Asking for the next window confirms that the last is stored. Otherwise it is offered again."""


class Intake:
    """Takes new images from a source, measures them, and hands over the windows that they close.

    Images are measured as they arrive, because a file may be overwritten before its window
    closes. An error loses nothing: the next turn goes on where this one stopped.
    """

    def __init__(
        self,
        database: Database,
        stream: Stream,
        measurer: Measurer,
        settings: StreamSettings,
        open_source: Callable[[StreamContext], Source],
        latest: WindowResult | None,
    ) -> None:
        """`latest` is the stream's last stored window that was not late."""
        self.lateness = Lateness(latest)
        self._pending: dict[str, PendingImage] = {}
        """One record an image, by its identity."""
        self._ledger = Ledger(database, stream, self._pending)
        self.source = open_source(StreamContext(database, stream, self._ledger.unknown))
        # An image moves through these four, in this order.
        self._taken: list[Item] = []
        self._unread: deque[Item] = deque()
        self.start_over(measurer, settings)
        self._closed: deque[Window] = deque()

        self.totals = stream
        """The stream's totals when images were last counted as skipped or lost."""
        self.progress = 0
        """Rises whenever images are admitted, measured or stored."""
        self._admitted = 0
        """How many images are unread, or in a window."""
        self._turn_is_over: Callable[[float], bool] = lambda _: True
        self._seconds_aside = 0.0
        """The part of this turn that went to admitting and storing, and not to measuring."""

    def start_over(self, measurer: Measurer, settings: StreamSettings) -> None:
        """Goes on with another model or kind of window. Store `all_windows` first."""
        self._measurer, self.settings = measurer, settings
        self._measuring: Iterator[Measured] | None = None
        self._live = Windower(settings.window, carry=True)
        self._late = Windower(settings.window, late=True)
        self._period = self._present_period()

    @property
    def next_deadline(self) -> float:
        """When a window may next close with no new image, on the monotonic clock."""
        if not self._admitted:
            return math.inf
        if not self.idle:
            return 0
        if self.settings.window.by == "time":
            period_ends = (self._period + 1) * self.settings.window.every + STRAGGLER_SECONDS
            return time.monotonic() + period_ends - time.time()
        return min(self._live.next_expiry, self._late.next_expiry)

    @property
    def backlog(self) -> int:
        """How many images were seen and are in no stored window yet."""
        return self.source.backlog + len(self._taken) + self._admitted

    @property
    def waiting(self) -> bool:
        """Whether a turn would have images to work on, now or in a moment."""
        return not self.idle or (self.source.backlog > 0 and not self.source.problem)

    @property
    def idle(self) -> bool:
        return not self._closed and not self._has_unread()

    def read(self, others_wait: Callable[[], bool]) -> ClosedWindows:
        """One turn: measures what is ready, and yields each window as it closes.

        The batches that follow a window are measured while the caller stores it.
        """
        if self._unread or self._admit_more():
            yield from self._measure(others_wait)
        for windower in (self._late, self._live):
            self._closed += windower.expire(time.monotonic(), self._has_unread)
        if self._period != self._present_period() and not self._has_unread():
            self._period = self._present_period()
            self._closed += self._late.flush() + self._live.end_periods(time.time())
        yield from self.closed_windows()

    def closed_windows(self) -> ClosedWindows:
        """Yields them oldest first, and stops at one whose files may still be being written."""
        while self._closed and not self._awaits_a_writer(window := self._closed[0]):
            readings = window.readings
            # With no pending reading, the ledger already has a later version, which must stay.
            current = (
                each
                for each in readings
                if (image := self._pending.get(each.item.identity)) and image.reading
            )
            yield ClosedWindow(window, entries_of(current))
            self._closed.popleft()
            self._forget(readings)

    def last_windows(self, patience: float) -> ClosedWindows:
        """For a stop. Open windows close too, unless a restart would find all of their images."""
        items = [image.reading.item for window in self._windows for image in window.scored]
        offered = map(self.source.would_offer_again, items)
        # Looking at files hangs if their mount does.
        can_wait = not items or (patience > 0 and within(patience, lambda: all(offered), False))
        return self.closed_windows() if can_wait else self.all_windows()

    def all_windows(self) -> ClosedWindows:
        """Closes every open window, and waits for no writer."""
        for image in self._pending.values():
            image.writer_deadline = 0
        self._closed += self._late.flush() + self._live.flush()
        return self.closed_windows()

    @property
    def _windows(self) -> tuple[Window, ...]:
        return (*self._closed, *self._late.open_windows, *self._live.open_windows)

    def _admit_more(self) -> bool:
        """Returns whether there was anything to admit."""
        with self._not_measuring():
            most = max(TAKEN_AT_ONCE, self._measurer.batch_size)
            self._taken = self._taken or self.source.take(most)
            # To tell whether an image has changed, its earlier version must be measured first.
            earlier = (self._pending.get(item.identity) for item in self._taken)
            if not self._taken or any(image and image.unread for image in earlier):
                return False
            self._admit_taken()
            return True

    @ADMIT.time()
    def _admit_taken(self) -> None:
        """Sorts what was taken into images to measure, images to leave out, and repeats."""
        kept: list[Item] = []
        left_out: list[Item] = []
        for item in self._ledger.new(self._taken):
            (kept if self._is_wanted(item) else left_out).append(item)
        if left_out:
            self.totals = self._ledger.leave_out(left_out)
            for item in left_out:
                self._pending.pop(item.identity, None)
        unsettled = set(map(id, kept))
        self.source.settled([item for item in self._taken if id(item) not in unsettled])
        self.lateness.mark(kept, time.time())
        for item in kept:
            self._pending.setdefault(item.identity, PendingImage()).unread = item
        self._unread += kept
        self._admitted += len(kept)
        self._taken = []
        self.progress += 1

    def _is_wanted(self, item: Item) -> bool:
        if isinstance(item, LostItem):
            return False
        # A half-written file was drawn by sampling already, and stays drawn once it is whole.
        if (image := self._pending.get(item.identity)) and image.failure:
            return True
        # With its time in the name, each version of `latest.jpg` is drawn by itself.
        return is_drawn(f"{item.identity}\0{item.made_at}", self.settings.sample)

    def _measure(self, others_wait: Callable[[], bool]) -> ClosedWindows:
        if not self._unread:
            return
        started, self._seconds_aside = time.monotonic(), 0

        def is_over(overrun: float) -> bool:
            lasted = time.monotonic() - started - overrun
            return lasted >= LONE_TURN_SECONDS or (lasted >= TURN_SECONDS and others_wait())

        self._turn_is_over = is_over
        # After an error it is dropped, and the next turn measures the unread images afresh.
        measuring, self._measuring = self._measuring or self._measurements(), None
        for image in measuring:
            self._unread.popleft().release()
            self._note_reading(image.reading)
            windower = self._late if image.reading.item.late else self._live
            if closed := windower.add(image, time.monotonic()):
                self._closed += closed
                with self._not_measuring():
                    yield from self.closed_windows()
            # Asked once a batch, since `others_wait` looks at every stream.
            if image.row == 0 and self._unread and is_over(DRAIN_SECONDS):
                self._measuring = measuring
                break
        MEASURE.observe(time.monotonic() - started - self._seconds_aside)

    def _measurements(self) -> Iterator[Measured]:
        """Measures `_unread` from its start, and admits more, until the turn is over."""
        under_way = 0  # The first of `_unread`, which the measurer has been given.

        def batches() -> Iterator[Item]:
            nonlocal under_way
            while True:
                size = self._measurer.batch_size
                if len(self._unread) - under_way >= size or not self._admit_more():
                    if not (batch := list(islice(self._unread, under_way, under_way + size))):
                        return
                    under_way += len(batch)
                    yield from batch
                if self._turn_is_over(0):
                    return

        for image in self._measurer.measure(batches()):
            under_way -= 1
            yield image

    def _note_reading(self, reading: Reading) -> None:
        item = reading.item
        image = self._pending.get(item.identity) or PendingImage()
        self._pending[item.identity] = image
        if failure := image.failure:
            finished = not reading.error and time.monotonic() < image.writer_deadline
            if finished or reading.size > failure.size:
                self._withdraw(failure)
        image.unread, image.reading, image.entry = None, reading, entry_of(reading)
        image.writer_deadline = 0
        if reading.error and item.stamp != MISSING:
            untouched_for = max(0, time.time() - item.touched_at)
            image.writer_deadline = time.monotonic() + self.settings.write_grace - untouched_for
        self.progress += 1

    def _withdraw(self, failure: Reading) -> None:
        """Takes a failure out of its window, because the file was only half written then."""
        for window in self._windows:
            window.unreadable = [each for each in window.unreadable if each.reading is not failure]
        self._admitted -= 1
        self._closed = deque(window for window in self._closed if len(window))

    def _awaits_a_writer(self, window: Window) -> bool:
        readings = (each.reading for each in window.unreadable)
        images = filter(None, map(self._record_of, readings))
        return any(image.writer_deadline > time.monotonic() for image in images)

    def _forget(self, stored: list[Reading]) -> None:
        for reading in stored:
            if not (image := self._record_of(reading)):
                continue
            if image.unread:
                self._pending[reading.item.identity] = PendingImage(image.unread)
            else:
                del self._pending[reading.item.identity]
        self._admitted -= len(stored)
        self.source.settled([reading.item for reading in stored])
        self.progress += 1

    def _record_of(self, reading: Reading) -> PendingImage | None:
        """Returns None if a later version of the image has taken this reading's place."""
        image = self._pending.get(reading.item.identity)
        return image if image and image.reading is reading else None

    def _has_unread(self, folder: str = "") -> bool:
        held = (*self._unread, *self._taken)
        return any(folder in ("", item.folder) for item in held) or self.source.has_ready(folder)

    def _present_period(self) -> float:
        window = self.settings.window
        return (time.time() - STRAGGLER_SECONDS) // window.every if window.by == "time" else 0

    @contextmanager
    def _not_measuring(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._seconds_aside += time.monotonic() - started
