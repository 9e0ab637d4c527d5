"""Gives each alert its own incident at the Apprise services that keep incidents.

The key comes from the alert's names alone, so a resolve finds its incident after a restart too.
"""

import hashlib
from typing import Any

from alerts.message import TEST_RULE, Message

KEY_FIELDS = ("dedup", "alias", "entity_id", "external_id", "thirdparty")
"""What Apprise's plugins call the key. Left alone, most make it of the title, which changes."""


def keeps_incidents(service: Any) -> bool:
    return any(field in service.template_args for field in KEY_FIELDS)


def aim_at_incident(service: Any, message: Message) -> None:
    """Sets a plugin up to open or resolve this alert's incident, and no other."""
    names = [message[name] for name in ("model", "stream", "rule")]
    if message["rule"] == TEST_RULE:
        names.append(message["id"])  # Or a second test would join the first, and page nobody.
    key = hashlib.sha256(repr(names).encode()).hexdigest()
    field = next(each for each in KEY_FIELDS if hasattr(service, each))
    # Splunk's routing rules can match the start of the id.
    setattr(service, field, f"{service.entity_id}/{key}" if field == "entity_id" else key)
    # The message's type then decides between opening and resolving.
    service.action, service.status = "map", None
    if service.secure_protocol in ("opsgenie", "jira"):
        _address_by_alias(service)


def _address_by_alias(service: Any) -> None:
    """These plugins close only the ids that they remember, and send nothing if they have none."""
    fetch = service._fetch

    def fetch_by_alias(method: Any, url: str, payload: Any, params: Any = None) -> Any:
        return fetch(method, url, payload, params and {"identifierType": "alias"})

    service._fetch = fetch_by_alias
    service.store.get = lambda *_: [service.alias]
    # All responders in one request: a second with the same alias would count as a repeat.
    service.batch_size = service.default_batch_size
