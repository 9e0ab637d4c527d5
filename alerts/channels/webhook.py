"""The channel for webhooks."""

import httpx

from alerts.channels.base import Blame, Undelivered, blame_http
from alerts.channels.deadline import deadline
from alerts.message import Message, chat_text

SILENCE_SECONDS, DEADLINE_SECONDS = 5, 15


class WebhookChannel:
    """Posts each notification to a URL, as JSON."""

    remind_every: float | None = None

    def __init__(self, name: str, url: str) -> None:
        self.name = f"webhook:{name}"
        self._url = url

    def send(self, message: Message) -> None:
        post_json(self._url, message | {"text": chat_text(message)})


def post_json(url: str, body: object) -> None:
    with deadline(DEADLINE_SECONDS) as connections:
        try:
            # Streamed, so that a receiver's endless reply is never read.
            with httpx.stream("POST", url, json=body, timeout=SILENCE_SECONDS) as response:
                status = response.status_code
        except httpx.HTTPError as error:
            late = f"no whole answer in {DEADLINE_SECONDS:g} s"
            reason = late if connections.late else f"{type(error).__name__}: {error}"
            raise Undelivered(reason, Blame.OUTAGE) from error
    if not httpx.codes.is_success(status):
        raise Undelivered(f"HTTP {status}", blame_http(status))
