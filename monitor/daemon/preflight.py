"""Trying each thing that the daemon will need. A probe says what it found, or raises."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PIL import Image

from monitor.common.errors import MonitorError
from monitor.config.alert_channels import open_channels
from monitor.config.settings import ModelSettings, Settings, StreamSettings
from monitor.daemon.checks import check_settings, check_source
from monitor.sources.archives.containers import is_video_name
from monitor.sources.files import is_image_name, walk_files
from storage.database import Database, locate

CLUSTER_PATIENCE_SECONDS = 10


def probes(settings: Settings) -> list[tuple[str, Callable[[], str]]]:
    """The config's comes first."""
    found = [("config", partial(_config, settings)), ("database", partial(_database, settings.db))]
    for model, options in settings.models.items():
        found.append((f"bundle of {model}", partial(_bundle, settings, options)))
        for name, stream in options.streams.items():
            found.append((f"source of {model}/{name}", partial(_source, f"{model}/{name}", stream)))
    return list(found)


def _config(settings: Settings) -> str:
    check_settings(settings)
    names = [channel.name for channel in open_channels(settings)]
    return f"alerts go to {', '.join(['the log', *names])}" + ("" if names else " alone")


def _database(url: str) -> str:
    if isinstance(place := locate(url), Path):
        for path in (place.absolute().parent, place)[: 1 + place.exists()]:
            if not os.access(path, os.W_OK):
                raise MonitorError(f"cannot write to {path}")
        if not place.exists():
            return f"{place} will be made"
    with Database(url, upgrade=False) as database:
        return f"{database.name}, " + (f"schema {database.found}" if database.found else "empty")


def _bundle(settings: Settings, model: ModelSettings) -> str:
    from monitor.cluster.open_scorer import open_scorer
    from monitor.imaging.loading import OpenItem

    with open_scorer(settings, model, CLUSTER_PATIENCE_SECONDS) as scorer:
        list(scorer.measure([OpenItem(key="", made_at=0, picture=Image.radial_gradient("L"))]))
        return (
            f"{len(scorer.facts.classes)} classes, reference {scorer.reference_accuracy:.1%}; "
            f"scored an image on the device {settings.scheduler or scorer}"
        )


def _source(name: str, stream: StreamSettings) -> str:
    check_source(name, stream)
    if stream.redis:
        from monitor.sources.live.redis import probe_redis

        return probe_redis(stream.redis)
    if stream.video and "://" in stream.video.url:
        from monitor.sources.live.camera import probe_camera

        return probe_camera(stream.video.url)
    if stream.video:
        return _readable(Path(stream.video.url), is_video_name)
    return _readable(stream.watch, is_image_name) if stream.watch else "HTTP"


def _readable(path: Path, wanted: Callable[[str], bool]) -> str:
    first = "" if path.is_file() else next(walk_files(str(path), wanted), None)
    if first is None:
        return f"{path} holds nothing to score yet"
    (path / first).open("rb").close()
    return f"{path} can be read"
