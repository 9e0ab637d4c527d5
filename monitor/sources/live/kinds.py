"""Finds the kind of source that a stream's settings select."""

from importlib import import_module
from typing import Any

from monitor.common.errors import MonitorError, require_extra
from monitor.config.settings import SOURCE_KEYS, StreamSettings
from monitor.sources.live.base import SourceKind


def kind_of(name: str, stream: StreamSettings) -> SourceKind[Any]:
    """Returns the `Kind` in the module that is named like the stream's source key.

    That module is imported only now, because its client library may be an optional extra.
    `name` is the stream's, for errors.
    """
    if not stream.source_keys:
        raise MonitorError(
            f"{name} has no source: pass --watch or --http, or set one of {', '.join(SOURCE_KEYS)}"
        )
    (key,) = stream.source_keys
    require_extra(key, *SOURCE_KEYS[key].packages, needed_by=name)
    kind: type[SourceKind[Any]] = import_module(f"{__package__}.{key}").Kind
    return kind(getattr(stream, key), stream)
