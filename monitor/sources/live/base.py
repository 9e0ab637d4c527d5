"""What the daemon asks of a source of images."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence

from monitor.sources.item import Item

log = logging.getLogger(__name__)

BUFFER_BYTES = 128 * 2**20
"""The most that one source holds of images that are not measured yet."""


class Source(ABC):
    """`maintain` runs on a timer's thread, and may block. The rest run on the scoring thread."""

    problem: str | None = "starting"
    recovered = False
    """Set at the start and after an outage, once the backlog is known. The reader clears it."""
    waits = True
    """Whether images that are not taken will still be there after a restart."""
    stopping = False

    @abstractmethod
    def __str__(self) -> str:
        """For the log, so it holds no password."""

    @property
    @abstractmethod
    def backlog(self) -> int:
        """Images that wait to be taken."""

    @abstractmethod
    def take(self, most: int) -> list[Item]:
        """The longest-waiting images, at once. Some may have been consumed already."""

    @abstractmethod
    def maintain(self) -> None:
        """Called often, from one thread at a time."""

    def has_ready(self, folder: str = "") -> bool:
        """Whether more of this folder ("" is anywhere) is about to be taken."""
        return self.backlog > 0 and not self.problem

    def would_offer_again(self, item: Item) -> bool:
        """After a restart, if it has not been settled."""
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
