"""Settings from `monitor.toml` and the command line. Flags win over the file."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from monitor.errors import MonitorError, describe_invalid
from monitor.settings import DEFAULT_NAME, WINDOW_KEYS, Settings
from storage.database import database_path

DEFAULT_CONFIG = Path("monitor.toml")
Table = dict[str, Any]


@dataclass(frozen=True)
class Flags:
    config: Path | None = None
    db: str | None = None
    listen: str | None = None
    device: str | None = None
    webhook: str | None = None
    model: str | None = None
    bundle: Path | None = None
    estimator: str | None = None
    stream: str | None = None
    watch: Path | None = None
    window: int | None = None
    window_timeout: str | None = None
    window_every: str | None = None
    window_by_folder: bool = False
    accuracy_below: str | None = None


def load_settings(flags: Flags) -> Settings:
    """`monitor.toml` in the working folder is read unless the flags name a bundle themselves."""
    path = flags.config or (
        DEFAULT_CONFIG if DEFAULT_CONFIG.exists() and not flags.bundle else None
    )
    document = _read(path) if path else {}
    folder = path.parent if path else Path()
    # The file is checked alone first, so that a complaint names where the bad value is.
    database = _validate(document, folder, str(path)).db
    document["db"] = flags.db or str(folder / database_path(database))
    document |= _given(listen=flags.listen, device=flags.device)
    if flags.webhook:
        document.setdefault("webhooks", {})[DEFAULT_NAME] = {"url": flags.webhook}
    document["models"] = _select_models(document.get("models", {}), flags)
    for model in document["models"].values():
        model |= _given(estimator=flags.estimator)
        model["streams"] = _select_streams(model.get("streams", {}), flags)
        for stream in model["streams"].values():
            stream["window"] = _window(
                document.get("window"), stream.get("window"), _window_flags(flags)
            )
            stream["alerts"] = {
                **document.get("alerts", {}),
                **stream.get("alerts", {}),
                **_given(accuracy_below=flags.accuracy_below),
            }
    return _validate(document, folder, "the command line")


def _read(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise MonitorError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise MonitorError(f"{path} is not UTF-8, which TOML requires; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise MonitorError(f"{path} is not valid TOML: {error}") from error


def _validate(document: Table, folder: Path, origin: str) -> Settings:
    try:
        return Settings.model_validate(document, context={"folder": folder})
    except ValidationError as error:
        raise MonitorError(f"{origin}: {describe_invalid(error)}") from error


def _given(**values: Any) -> Table:
    return {key: value for key, value in values.items() if value is not None}


def _select_models(models: Table, flags: Flags) -> Table:
    if flags.bundle:
        name = flags.model or _only(models, "--model")
        return {name: {**models.get(name, {}), "bundle": flags.bundle.absolute()}}
    if flags.model:
        if flags.model not in models:
            raise MonitorError(f"no model {flags.model!r} is configured; pass --bundle too")
        return {flags.model: models[flags.model]}
    if flags.stream or flags.watch:
        having = {name: model for name, model in models.items() if flags.stream in model["streams"]}
        if not having and len(models) > 1:
            raise MonitorError(f"choose one of {', '.join(models)} with --model")
        return having or models
    return models


def _select_streams(streams: Table, flags: Flags) -> Table:
    if streams and not flags.stream and not flags.watch:
        return streams
    name = flags.stream or _only(streams, "--stream")
    return {name: streams.get(name, {}) | _given(watch=flags.watch and flags.watch.absolute())}


def _only(table: Table, flag: str) -> str:
    if len(table) > 1:
        raise MonitorError(f"choose one of {', '.join(table)} with {flag}")
    return next(iter(table), DEFAULT_NAME)


def _window_flags(flags: Flags) -> Table:
    window = _given(size=flags.window, timeout=flags.window_timeout, every=flags.window_every)
    kinds = {WINDOW_KEYS[key] for key in window} | ({"folder"} if flags.window_by_folder else set())
    if len(kinds) > 1:
        raise MonitorError(
            f"the flags ask for windows by {' and by '.join(sorted(kinds))}; choose one"
        )
    return window | {"by": kinds.pop()} if kinds else {}


def _window(*layers: Table | None) -> Table:
    """Later layers win, and inherit only from layers of the same kind."""
    merged: Table = {}
    for layer in filter(None, layers):
        same_kind = layer.get("by", "count") == merged.get("by", "count")
        merged = merged | layer if same_kind else dict(layer)
    return merged
