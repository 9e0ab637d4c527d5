"""Finds the faults in the settings that show at once, before anything heavy is loaded."""

import logging
from collections.abc import Sequence
from typing import Any

from monitor.common.background import within
from monitor.common.errors import MonitorError
from monitor.config.settings import MIN_IMAGES, Settings, StreamSettings
from monitor.sources.live.base import SourceKind
from monitor.sources.live.kinds import kind_of

log = logging.getLogger(__name__)

LOOK_SECONDS = 5


def check_settings(settings: Settings) -> None:
    if not settings.models:
        raise MonitorError("nothing to monitor: pass --bundle and --watch, or write monitor.toml")
    kinds = []
    for model, options in settings.models.items():
        for name, stream in options.streams.items():
            kinds.append(kind := check_source(f"{model}/{name}", stream))
            if kind.takes_requests and not settings.listen.is_loopback and not settings.token:
                raise MonitorError(
                    f"{model}/{name} would take images from anyone who can reach "
                    f"{settings.listen}: set token, or MONITOR_TOKEN"
                )
            if stream.window.size < MIN_IMAGES:
                log.warning("%s/%s: windows of under %d give no estimate", model, name, MIN_IMAGES)
    # Looking may hang on a dead mount, and then the daemon had better run and say so.
    if obstacle := within(LOOK_SECONDS, lambda: _obstacle_to_all(kinds), None):
        raise MonitorError(obstacle)


def _obstacle_to_all(kinds: Sequence[SourceKind[Any]]) -> str | None:
    """Returns why the first stream cannot start, if none can. Otherwise it waits for its source."""
    return kinds[0].obstacle() if kinds and all(each.obstacle() for each in kinds) else None


def check_source(name: str, stream: StreamSettings) -> SourceKind[Any]:
    """Returns the stream's kind of source, once its settings have passed."""
    kind = kind_of(name, stream)
    kind.check()
    if stream.window.by == "folder" and not kind.folder:
        raise MonitorError(f"{name} has windows by folder, and watches no folder")
    return kind
