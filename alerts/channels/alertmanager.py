"""The channel for Prometheus's Alertmanager."""

import time

from alerts.channels.webhook import post_json
from alerts.message import FIGURES, TEST_RULE, Message, chat_text
from storage.records import iso_time

# Alertmanager resolves an alert when its life runs out. A day keeps it firing if the daemon dies.
LIFE_SECONDS, TEST_LIFE_SECONDS = 86400, 300


class AlertmanagerChannel:
    """Posts each notification as an alert to Alertmanager's API v2."""

    remind_every: float | None = 60
    """Alertmanager keeps alerts in memory only, and forgets them at a restart."""

    def __init__(self, name: str, url: str) -> None:
        self.name = f"alertmanager:{name}"
        self._url = url.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts"

    def send(self, message: Message) -> None:
        life = TEST_LIFE_SECONDS if message["rule"] == TEST_RULE else LIFE_SECONDS
        now = time.time()
        firing = message["status"] == "firing"
        summary, _, description = chat_text(message).partition("\n")
        figures = {name: f"{message[name]:.4f}" for name in FIGURES if message[name] is not None}
        alert = {
            # Labels are an alert's identity, so nothing that changes may be among them.
            "labels": {
                "alertname": message["rule"],
                "model": message["model"],
                "stream": message["stream"],
                "service": "monitor",
                "severity": message["severity"],
            },
            "annotations": {"summary": summary, "description": description, **figures},
            # A clock set back could put the start after the end, which Alertmanager refuses.
            "startsAt": min(message["since"], message["at"], iso_time(now)),
            "endsAt": iso_time(now + life if firing else now),
            "generatorURL": message["link"],
        }
        post_json(self._url, [alert])
