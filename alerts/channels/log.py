"""The channel for the daemon's own log."""

import logging

from alerts.message import Message

log = logging.getLogger(__name__)


class LogChannel:
    """Writes each notification as one line of the log."""

    name = "log"
    remind_every: float | None = None

    def send(self, message: Message) -> None:
        level = logging.WARNING if message["status"] == "firing" else logging.INFO
        log.log(level, "%s", message["text"].replace("\n", ". "))
