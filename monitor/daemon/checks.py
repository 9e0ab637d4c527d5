"""Faults in the settings that can be told at once, before anything heavy is loaded."""

import logging
import os

from monitor.common.errors import MonitorError, require_extra
from monitor.config.settings import MIN_IMAGES, SOURCE_KEYS, Settings, StreamSettings

log = logging.getLogger(__name__)


def check_settings(settings: Settings) -> None:
    if not settings.models:
        raise MonitorError("nothing to monitor: pass --bundle and --watch, or write monitor.toml")
    for model, options in settings.models.items():
        for name, stream in options.streams.items():
            check_source(f"{model}/{name}", stream)
            if stream.http and not settings.listen.is_loopback and not settings.token:
                raise MonitorError(
                    f"{model}/{name} would take images from anyone who can reach "
                    f"{settings.listen}: set token, or MONITOR_TOKEN"
                )
            if stream.window.size < MIN_IMAGES:
                log.warning("%s/%s: windows of under %d give no estimate", model, name, MIN_IMAGES)


def check_source(name: str, stream: StreamSettings) -> None:
    if not any(getattr(stream, key) for key in SOURCE_KEYS):
        raise MonitorError(
            f"{name} has no source: pass --watch or --http, or set one of {', '.join(SOURCE_KEYS)}"
        )
    if stream.watch and not stream.watch.is_dir():
        raise MonitorError(f"no such folder to watch: {stream.watch}")
    if stream.window.by == "folder" and not stream.watch:
        raise MonitorError(f"{name} has windows by folder, and watches no folder")
    if stream.redis:
        require_extra("redis", "redis", needed_by=name)
    if stream.video:
        require_extra("video", "av", needed_by=name)
        if "://" not in stream.video.url and not os.path.exists(stream.video.url):
            raise MonitorError(f"no such video or folder: {stream.video.url}")
