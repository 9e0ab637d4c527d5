"""The channel for Slack, e-mail, PagerDuty and the other services that Apprise knows."""

import logging
import re
from collections.abc import Iterable, Iterator

import apprise

from alerts.channels.base import Blame, Undelivered, blame_http
from alerts.channels.deadline import deadline
from alerts.channels.incidents import aim_at_incident, keeps_incidents
from alerts.channels.recipients import Recipients
from alerts.message import Message, inert

DEADLINE_SECONDS = 20
SMTP_LOGIN_FAILED = (530, 534, 535)

# Keep Apprise's messages out of the log: they can quote a secret URL, or the reply to one.
logging.getLogger("apprise").propagate = False
# An SMTP server's answer shows at this level only.
logging.getLogger("apprise").setLevel(logging.DEBUG)


class AppriseChannel:
    """Sends each notification to one Apprise URL."""

    remind_every: float | None = None

    def __init__(self, name: str, url: str) -> None:
        """Raises `ValueError` for a URL that Apprise does not know."""
        self.name, self._url = f"apprise:{name}", url
        if apprise.Apprise.instantiate(url) is None:
            teams = url.lower().startswith("msteams:")
            hint = "; for Microsoft Teams, make a workflow and use workflows://" if teams else ""
            raise ValueError(f"apprise.{name}.url is not a URL that Apprise knows{hint}")

    def send(self, message: Message) -> None:
        title = "{} {rule} on {model}/{stream}".format(message["status"].upper(), **message)
        body = message["text"].removeprefix(f"{title}: ").removesuffix(message["link"])
        service = apprise.Apprise.instantiate(self._url)
        if incident := keeps_incidents(service):
            aim_at_incident(service, message)
        recipients = Recipients(service, message)
        with (
            deadline(DEADLINE_SECONDS) as connections,
            apprise.Apprise(service).notify(
                inert(body) + message["link"],
                inert(title),
                _notify_type(message),
                apprise.NotifyFormat.TEXT,
                # For a plugin that waits on something other than a connection.
                timeout=DEADLINE_SECONDS + 1,
                log_level=logging.DEBUG,
            ) as result,
        ):
            failures = [] if result else list(_failures(result.logs()))
            if not result and connections.late:
                failures = [(Blame.OUTAGE, f"no whole answer in {DEADLINE_SECONDS:g} s")]
        if recipients.held_back:
            failures.append((Blame.OUTAGE, "a recipient waits for an earlier message"))
        elif result and incident and not (connections.opened or recipients.reached):
            failures.append((Blame.MESSAGE, "Apprise sent nothing"))
        if failures or not result:
            raise _undelivered(failures, recipients.reached)


def _undelivered(failures: list[tuple[Blame, str]], reached: set[str]) -> Undelivered:
    blame, reason = min(failures, default=(Blame.UNCLEAR, "it was not reached, or refused"))
    if not reached:
        return Undelivered(reason, blame)
    # The URL works for the others, so a refusal is that recipient's last word.
    refused = failures and blame is not Blame.OUTAGE
    blame = Blame.MESSAGE if refused else Blame.OUTAGE
    return Undelivered(f"{reason}, for some of the recipients", blame, reached)


def _failures(entries: Iterable[apprise.NotifyLogEntry]) -> Iterator[tuple[Blame, str]]:
    """What went wrong. A plugin returns only true or false, so this is read from its log."""
    for entry in entries:
        if entry.message.startswith("Socket Exception"):
            if smtp := re.search(r"\(([45]\d\d), b['\"]", entry.message):
                yield _blame_smtp(int(smtp[1])), f"SMTP {smtp[1]}"
            else:
                yield Blame.OUTAGE, "it was not reached"
        elif entry.level != "DEBUG" and (http := re.search(r"error=(\d{3})\b", entry.message)):
            yield blame_http(int(http[1])), f"HTTP {http[1]}"


def _blame_smtp(code: int) -> Blame:
    if code < 500:
        return Blame.OUTAGE
    return Blame.SENDER if code in SMTP_LOGIN_FAILED else Blame.UNCLEAR


def _notify_type(message: Message) -> apprise.NotifyType:
    if message["status"] != "firing":
        return apprise.NotifyType.SUCCESS
    if message["severity"] == "warning":
        return apprise.NotifyType.WARNING
    return apprise.NotifyType.FAILURE
