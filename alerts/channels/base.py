"""The interface that each channel implements, and the error that it raises."""

from collections.abc import Collection
from enum import IntEnum
from typing import Protocol

from alerts.message import Message

REACHED, ONLY = "reached", "only"
"""Keys that a message gains once it has been partly delivered, or follows one that was.

They list the recipients that have it already, and the only ones that may be sent it now.
"""


class Blame(IntEnum):
    """What a failure was down to. Where recipients differ, the lowest counts."""

    OUTAGE = 0
    """The receiver is down or busy."""
    SENDER = 1
    """A wrong key, which would fail any message."""
    UNCLEAR = 2
    """A refusal that may be of this message, or of all of them."""
    MESSAGE = 3
    """It will never be taken."""


def blame_http(status: int) -> Blame:
    if status in (400, 413, 422):
        return Blame.MESSAGE
    if status in (408, 425, 429) or status >= 500:
        return Blame.OUTAGE
    return Blame.SENDER if status in (401, 407) else Blame.UNCLEAR


class Undelivered(Exception):
    """An error that says why a message was not delivered, and who has it all the same.

    The reason and the recipients are stored, so they must hold no secret.
    """

    def __init__(self, reason: str, blame: Blame, reached: Collection[str] = ()) -> None:
        super().__init__(reason)
        self.blame, self.reached = blame, frozenset(reached)


class Channel(Protocol):
    """The interface of a destination for notifications."""

    name: str
    """Its queue in the outbox goes by this name."""
    remind_every: float | None
    """Seconds between repeats of the alerts that still fire, or None for no repeats."""

    def send(self, message: Message) -> None:
        """Return once the receiver has the message, or raise `Undelivered`. Use a `deadline`."""
