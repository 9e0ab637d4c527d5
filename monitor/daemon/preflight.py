"""What `monitor check` does: it tries each thing that the daemon will need."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PIL import Image

from monitor.common.errors import MonitorError
from monitor.config.alert_channels import open_channels
from monitor.config.settings import ModelSettings, Settings, StreamSettings
from monitor.daemon.checks import check_settings, check_source
from storage.database import Database, locate

CLUSTER_PATIENCE_SECONDS = 10


def probes(settings: Settings) -> list[tuple[str, Callable[[], str]]]:
    """Returns the probes by name, the config's first. A probe says what it found, or raises."""
    found = [("config", partial(_config, settings)), ("database", partial(_database, settings.db))]
    for model, options in settings.models.items():
        found.append((f"bundle of {model}", partial(_bundle, settings, model, options)))
        for name, stream in options.streams.items():
            found.append((f"source of {model}/{name}", partial(_source, f"{model}/{name}", stream)))
    return list(found)


def _config(settings: Settings) -> str:
    check_settings(settings)
    names = [channel.name for channel in open_channels(settings)]
    return f"alerts go to {', '.join(['the log', *names])}" + ("" if names else " alone")


def _database(url: str) -> str:
    if isinstance(place := locate(url), Path):
        for path in (place.absolute().parent, *([place] if place.exists() else [])):
            if not os.access(path, os.W_OK):
                raise MonitorError(f"cannot write to {path}")
        if not place.exists():
            return f"{place} will be made"
    with Database(url, upgrade=False) as database:
        return f"{database.name}, " + (f"schema {database.found}" if database.found else "empty")


def _bundle(settings: Settings, name: str, model: ModelSettings) -> str:
    from monitor.cluster.open_scorer import open_scorer
    from monitor.imaging.loading import OpenItem
    from monitor.windows.judged_classes import with_judged_classes, without_class_rules

    with open_scorer(settings, model, CLUSTER_PATIENCE_SECONDS) as scorer:
        list(scorer.measure([OpenItem(key="", made_at=0, picture=Image.radial_gradient("L"))]))
        classes = scorer.facts.classes
        with_judged_classes(name, model, classes)
        note = without_class_rules(model, len(classes))
        return (
            f"{len(classes)} classes, reference {scorer.reference_accuracy:.1%}; "
            f"scored an image on the device {scorer}{f'; {note}' if note else ''}"
        )


def _source(name: str, stream: StreamSettings) -> str:
    return check_source(name, stream).probe()
