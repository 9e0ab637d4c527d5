"""The channel for webhooks."""

import httpx

from alerts.channels.base import Undelivered
from alerts.message import Message, chat_text

TIMEOUT_SECONDS = 5
# These statuses blame the message itself. Any other is retried, as the receiver may be fixed.
NEVER_ACCEPTED = (400, 413, 422)


class WebhookChannel:
    """Posts each notification to a URL, as JSON."""

    remind_every: float | None = None

    def __init__(self, name: str, url: str) -> None:
        self.name = f"webhook:{name}"
        self._url = url

    def send(self, message: Message) -> None:
        post_json(self._url, message | {"text": chat_text(message)})


def post_json(url: str, body: object) -> None:
    try:
        # Streamed, so that a receiver's endless reply is never read.
        with httpx.stream("POST", url, json=body, timeout=TIMEOUT_SECONDS) as response:
            status = response.status_code
    except httpx.HTTPError as error:
        raise Undelivered(f"{type(error).__name__}: {error}", retry=True) from error
    if not httpx.codes.is_success(status):
        raise Undelivered(f"HTTP {status}", retry=status not in NEVER_ACCEPTED)
