"""Reads settings from environment variables, such as `MONITOR_DB` or `MONITOR_WINDOW__SIZE`."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import create_model
from pydantic_settings import BaseSettings, EnvSettingsSource

from monitor.common.errors import MonitorError
from monitor.config.settings import Settings

SWITCHES = {"true": True, "false": False}
TEXT_KEYS = ("token", "key", "field", "group", "bundle", "watch")
"""These stay text even when they are `true` or `false`."""


class _TextSource(EnvSettingsSource):
    """Leaves values as text for `Settings` to parse, where the default would read them as JSON."""

    def decode_complex_value(self, field_name: str, field: Any, value: Any) -> Any:
        return value


def apply_environment(
    document: dict[str, Any], prefix: str, names: Iterable[str]
) -> dict[str, str]:
    """Merges these variables into the document. Returns those used, each with its top-level key.

    Empty variables, which compose sets, are ignored. So are those that name no setting, which
    Kubernetes and systemd set.
    """
    tables: dict[str, Any] = dict.fromkeys(Settings.model_fields, (dict[str, Any], None))
    source = _TextSource(
        create_model("Environment", __base__=BaseSettings, **tables),
        env_prefix=prefix,
        env_nested_delimiter="__",
        env_ignore_empty=True,
    )
    given, used = source.env_vars, {}
    # One at a time: read together, `..._HTTP=true` would silently hide `..._HTTP__SPOOL`.
    for variable in sorted(name for name in names if name.lower() in given):
        source.env_vars = {variable.lower(): given[variable.lower()]}
        for key, value in source().items():
            _merge(document, key, value, variable)
            used[variable] = key
    return used


def _merge(table: dict[str, Any], key: str, value: str | dict[str, Any], variable: str) -> None:
    name = _spelling(key, table)
    if isinstance(value, str):
        table[name] = value if key in TEXT_KEYS else SWITCHES.get(value, value)
        return
    # `http = true` is short for an empty table.
    if table.get(name, True) is True:
        table[name] = {}
    if not isinstance(table[name], dict):
        raise MonitorError(f"{variable}: {name} is not a table")
    for inner_key, inner_value in value.items():
        _merge(table[name], inner_key, inner_value, variable)


def _spelling(key: str, table: Mapping[str, Any]) -> str:
    """The key as the file spells it: a variable's name cannot hold the hyphen in `on-call`."""
    return next((name for name in table if re.sub(r"\W", "_", name.lower()) == key), key)
