"""Notifications in the daemon's log."""

import logging

from alerts.message import Message

log = logging.getLogger(__name__)


class LogChannel:
    name = "log"

    def send(self, message: Message) -> None:
        level = logging.WARNING if message["status"] == "firing" else logging.INFO
        log.log(level, "%s", message["text"])
