"""The two classes that a live source implements: `Source`, and the `SourceKind` that opens it."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Generic, NamedTuple, TypeVar

from monitor.config.settings import StreamSettings
from monitor.sources.item import Item
from storage.database import Database
from storage.records import Stream

log = logging.getLogger(__name__)

BUFFER_BYTES = 128 * 2**20
"""The most that one source holds of images that are not measured yet."""


Options = TypeVar("Options")
KeepUnknown = Callable[[Sequence[Item]], Sequence[Item]]
"""Keeps the items that the stream may not have consumed yet."""


class Source(ABC):
    """A live feed of images, which the daemon takes from as it has time.

    `maintain` runs in a background job, and may block. The rest run on the scoring thread.
    """

    problem: str | None = "starting"
    recovered = False
    """Set once the backlog is known, at the start and after an outage. The pipeline clears it."""
    waits = True
    """Whether images that are not taken will still be there after a restart."""
    stopping = False
    has_own_thread: ClassVar[bool] = True
    """Whether `maintain` waits for a peer. The other sources share a thread until one hangs."""
    maintain_at = 0.0
    """When a source with no thread of its own next wants `maintain`, on the monotonic clock."""
    alive_at = 0.0
    """When its `maintain` last got further, on that clock, so that a long scan is no hang."""

    @abstractmethod
    def __str__(self) -> str:
        """Describes the source for the log, with no password."""

    @property
    @abstractmethod
    def backlog(self) -> int:
        """Images that wait to be taken."""

    @abstractmethod
    def take(self, most: int) -> list[Item]:
        """Returns the longest-waiting images without blocking. Some may be repeats."""

    @abstractmethod
    def maintain(self) -> None:
        """Scans, fetches or reconnects. It is called twice a second, by one thread at a time."""

    def has_ready(self, folder: str = "") -> bool:
        """Whether more of this folder ("" is anywhere) is about to be taken."""
        return self.backlog > 0 and not self.problem

    def would_offer_again(self, item: Item) -> bool:
        """Whether a restart would bring this item back, if it has not been settled."""
        return True

    def settled(self, items: Sequence[Item]) -> None:  # noqa: B027  # Few sources need it.
        """The database has accounted for these, so the source may forget them."""

    def interrupt(self) -> None:
        """Cut a running `maintain` short, ahead of `close`."""
        self.stopping = True

    def close(self) -> None:  # noqa: B027
        """Called once `maintain` has ended for good."""

    def report(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.error("%s", problem)
        self.problem = problem


class StreamContext(NamedTuple):
    """What a source may need of the stream that it feeds."""

    database: Database
    stream: Stream
    unknown: KeepUnknown


@dataclass(frozen=True)
class SourceKind(ABC, Generic[Options]):
    """Checks, probes and opens one kind of source. Its module names the subclass `Kind`."""

    options: Options
    """The value of the stream's source key."""
    stream: StreamSettings

    takes_requests: ClassVar[bool] = False
    """Whether anyone who can reach the daemon can send it images, so that it may need a token."""

    @property
    def folder(self) -> Path | None:
        """The folder of images that it watches, if it watches one."""
        return None

    def check(self) -> None:
        """Raises `MonitorError` for a fault that shows without contacting anything."""

    def obstacle(self) -> str | None:
        """Says why it cannot start just now, if that shows without contacting anything."""
        return None

    @abstractmethod
    def probe(self) -> str:
        """Tries the source for `monitor check`, consuming nothing. Says what it found."""

    @abstractmethod
    def open(self, context: StreamContext) -> Source:
        """Makes the source. It must not block: connecting is left to `Source.maintain`."""
