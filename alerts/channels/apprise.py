"""The channel for Slack, e-mail, PagerDuty and the other services that Apprise knows."""

import hashlib
import logging
import re

import apprise

from alerts.channels.base import Undelivered
from alerts.message import Message, inert

TIMEOUT_SECONDS = 20

# Keep Apprise's messages out of the log: they can quote a secret URL, or the reply to one.
logging.getLogger("apprise").propagate = False


class AppriseChannel:
    """Sends each notification to one Apprise URL."""

    remind_every: float | None = None

    def __init__(self, name: str, url: str) -> None:
        """Raises `ValueError` for a URL that Apprise does not know."""
        self.name, self._url = f"apprise:{name}", url
        if apprise.Apprise.instantiate(url) is None:
            raise ValueError(f"apprise.{name}.url is not a URL that Apprise knows")

    def send(self, message: Message) -> None:
        title = "{} {rule} on {model}/{stream}".format(message["status"].upper(), **message)
        body = message["text"].removeprefix(f"{title}: ").removesuffix(message["link"])
        with apprise.Apprise(self._url_for(message)).notify(
            inert(body) + message["link"],
            inert(title),
            _notify_type(message),
            apprise.NotifyFormat.TEXT,
            timeout=TIMEOUT_SECONDS,
            log_level=logging.WARNING,
        ) as result:
            if not result:
                statuses = re.findall(r"error=(\d{3})\b", " ".join(map(str, result.logs())))
                reason = f"HTTP {statuses[-1]}" if statuses else "it was not reached, or refused"
                raise Undelivered(reason, retry=True)

    def _url_for(self, message: Message) -> str:
        """Adds a key for PagerDuty, so that a resolve closes the incident and opens no other."""
        if not self._url.lower().startswith("pagerduty://"):
            return self._url
        alert = repr([message[name] for name in ("model", "stream", "rule")])
        key = hashlib.sha256(alert.encode()).hexdigest()
        return f"{self._url}{'&' if '?' in self._url else '?'}action=map&dedup={key}"


def _notify_type(message: Message) -> apprise.NotifyType:
    if message["status"] != "firing":
        return apprise.NotifyType.SUCCESS
    if message["severity"] == "warning":
        return apprise.NotifyType.WARNING
    return apprise.NotifyType.FAILURE
