"""Notifications in the daemon's log."""

import logging

from alerts.message import Message

log = logging.getLogger(__name__)


class LogChannel:
    name = "log"
    remind_every: float | None = None

    def send(self, message: Message) -> None:
        level = logging.WARNING if message["status"] == "firing" else logging.INFO
        log.log(level, "%s", message["text"].replace("\n", ". "))
