"""The interface that each channel implements, and the error that it raises."""

from typing import Protocol

from alerts.message import Message


class Undelivered(Exception):
    """An error that says why a message was not delivered, and whether to try again.

    The reason is logged and stored, so it must hold no secret.
    """

    def __init__(self, reason: str, *, retry: bool) -> None:
        super().__init__(reason)
        self.retry = retry


class Channel(Protocol):
    """The interface of a destination for notifications."""

    name: str
    """Its queue in the outbox goes by this name."""
    remind_every: float | None
    """Seconds between repeats of the alerts that still fire, or None for no repeats."""

    def send(self, message: Message) -> None:
        """Return once the receiver has the message, or raise `Undelivered`."""
