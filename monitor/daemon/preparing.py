"""Loads what a set of settings needs. A reload does that while the old streams go on."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import torch

from alerts.channels.base import Channel
from alerts.channels.log import LogChannel
from monitor.bundle.folder import read_folder
from monitor.cluster.open_scorer import open_scorer
from monitor.config.alert_channels import open_channels
from monitor.config.settings import ModelSettings, Settings
from monitor.daemon.claims import Claims
from monitor.windows.judged_classes import with_judged_classes, without_class_rules
from monitor.windows.scorer import Scorer
from storage import bundles
from storage.database import Database

log = logging.getLogger(__name__)

CLUSTER_PATIENCE_SECONDS = 10


@dataclass(frozen=True, eq=False)
class LoadedModel:
    """A scorer, the settings that shaped it, and what to close once no stream uses it."""

    scorer: Scorer
    shaped_by: tuple[object, ...]
    resources: ExitStack


@dataclass(frozen=True)
class Prepared:
    """The models, channels and database of one set of settings, loaded and not yet running."""

    settings: Settings
    models: Mapping[str, LoadedModel]
    channels: Sequence[Channel]
    claims: Claims
    threads: int
    """The main thread's count in torch, which a new thread cannot be relied on to inherit."""


def prepare(settings: Settings, daemon: str, running: Prepared | None = None) -> Prepared:
    """Reuses whatever of `running` has not changed. If it fails, it leaves nothing behind."""
    channels, threads = [LogChannel(), *open_channels(settings)], torch.get_num_threads()
    if running:
        torch.set_num_threads(threads := running.threads)
    with ExitStack() as undo:
        models = {
            name: _model(settings, each, running.models.get(name) if running else None, undo)
            for name, each in settings.models.items()
        }
        settings = _with_judged_classes(settings, models)
        if running and running.settings.db == settings.db:
            claims, stored = running.claims, list(running.models.values())
        else:
            claims, stored = Claims(Database(settings.db), daemon), []
            undo.callback(claims.close)
        for model in (each for each in models.values() if each not in stored):
            with claims.database.writing() as connection:
                bundles.save(connection, model.scorer.facts)
        # A new URL may be the same database with another password, where we still hold the claims.
        if not running or claims is running.claims:
            _claim_streams(settings, claims, undo)
        undo.pop_all()
    return Prepared(settings, models, channels, claims, threads)


def _model(
    settings: Settings, model: ModelSettings, old: LoadedModel | None, undo: ExitStack
) -> LoadedModel:
    shaped_by = (
        *(model.bundle, model.code, model.estimator),
        *(settings.device, settings.precision, settings.scheduler, settings.thumbnails > 0),
    )
    if old and old.shaped_by == shaped_by and old.scorer.bundle.id == read_folder(model.bundle).id:
        return old
    resources = undo.enter_context(ExitStack())
    scorer = resources.enter_context(open_scorer(settings, model, CLUSTER_PATIENCE_SECONDS))
    return LoadedModel(scorer, shaped_by, resources)


def _with_judged_classes(settings: Settings, loaded: Mapping[str, LoadedModel]) -> Settings:
    models = {}
    for name, model in settings.models.items():
        classes = loaded[name].scorer.facts.classes
        models[name] = with_judged_classes(name, model, classes)
        if note := without_class_rules(model, len(classes)):
            log.info("%s: %s", name, note)
    return settings.model_copy(update={"models": models})


def _claim_streams(settings: Settings, claims: Claims, undo: ExitStack) -> None:
    for model, options in settings.models.items():
        for name, stream in options.streams.items():
            if not stream.subfolders and (model, name) not in claims:
                claims.hold((model, name))
                undo.callback(claims.release, (model, name))
