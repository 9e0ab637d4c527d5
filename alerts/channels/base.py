"""What a channel is."""

from typing import Protocol

from alerts.message import Message


class Undelivered(Exception):
    """The message is logged and stored, so it must hold no secret."""

    def __init__(self, reason: str, *, retry: bool) -> None:
        super().__init__(reason)
        self.retry = retry


class Channel(Protocol):
    name: str
    """Its queue in the outbox goes by this name."""
    remind_every: float | None
    """For a receiver that must be told again of what still fires."""

    def send(self, message: Message) -> None:
        """Return once the receiver has the message, or raise `Undelivered`."""
