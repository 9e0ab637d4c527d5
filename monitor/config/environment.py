"""Settings from environment variables: `MONITOR_DB`, or `MONITOR_WINDOW__SIZE` within a table."""

import json
import re
from collections.abc import Mapping
from typing import Any

from monitor.common.errors import MonitorError
from monitor.config.settings import Settings

PREFIX = "MONITOR_"
TEXT_KEYS = ("token", "key", "field", "group", "bundle", "watch")
"""These stay text even when they look like a number."""


def apply_environment(document: dict[str, Any], environment: Mapping[str, str]) -> dict[str, str]:
    """In place. Returns the variables that were used, each with the top key that it is under."""
    used = {}
    for variable, text in sorted(environment.items()):
        *tables, last = keys = variable.removeprefix(PREFIX).lower().split("__")
        # Kubernetes and systemd set MONITOR_ variables of their own; compose sets empty ones.
        if not variable.startswith(PREFIX) or keys[0] not in Settings.model_fields or not text:
            continue
        table = document
        for key in tables:
            name = _spelling(key, table)
            if table.get(name, True) is True:
                table[name] = {}
            if not isinstance(table := table[name], dict):
                raise MonitorError(f"{variable}: {name} is not a table")
        is_literal = re.fullmatch(r"true|false|0|[1-9]\d*", text) and last not in TEXT_KEYS
        table[_spelling(last, table)] = json.loads(text) if is_literal else text
        used[variable] = keys[0]
    return used


def _spelling(key: str, table: Mapping[str, Any]) -> str:
    """A variable's name cannot hold the hyphen in `on-call`."""
    return next((name for name in table if re.sub(r"\W", "_", name.lower()) == key), key)
