"""Loads settings from `monitor.toml`, the environment and the command line. The later ones win."""

import os
import re
import socket
import tomllib
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from monitor.common.errors import MonitorError, describe_invalid
from monitor.config.settings import DEFAULT_NAME, SOURCE_KEYS, WINDOW_KEYS, Settings, code_from
from storage.database import locate

DEFAULT_CONFIG = Path("monitor.toml")
VARIABLE_PREFIX = "MONITOR_"
Table = dict[str, Any]


@dataclass(frozen=True)
class Flags:
    """The command-line options that override settings. Those not given are None or False."""

    config: Path | None = None
    db: str | None = None
    listen: str | None = None
    device: str | None = None
    precision: str | None = None
    scheduler: str | None = None
    log_format: str | None = None
    webhook: str | None = None
    model: str | None = None
    bundle: Path | None = None
    code: str | None = None
    estimator: str | None = None
    stream: str | None = None
    watch: Path | None = None
    http: bool = False
    subfolders: bool = False
    sample: str | None = None
    window: int | None = None
    window_timeout: str | None = None
    window_every: str | None = None
    window_by_folder: bool = False
    accuracy_below: str | None = None

    @property
    def source(self) -> Table:
        return _given(watch=self.watch and self.watch.absolute(), http=self.http or None)

    @property
    def config_file(self) -> Path | None:
        """`monitor.toml` in the working folder counts unless the flags name a bundle themselves."""
        by_default = DEFAULT_CONFIG.exists() and not self.bundle
        return self.config or (DEFAULT_CONFIG if by_default else None)

    @property
    def daemon_name(self) -> str:
        """Tells a daemon from others on its database, and stays the same if streams are renamed."""
        if path := self.config_file:
            return ascii((socket.gethostname(), str(path.absolute()), self.model, self.stream))
        place = str(self.watch.absolute()) if self.watch else self.listen
        return ascii((socket.gethostname(), place, str(self.bundle and self.bundle.absolute())))


def load_settings(flags: Flags) -> Settings:
    path = flags.config_file
    document = _read(path) if path else {}
    folder = path.parent if path else Path()
    variables = _apply_variables(document)
    # These are checked before the flags join, so that a complaint names where the bad value is.
    place = locate(database := _validate(document, folder, path, variables).db)
    in_file = isinstance(place, Path) and "MONITOR_DB" not in variables
    document["db"] = str(folder / str(place)) if in_file else database
    document |= _given(db=flags.db)
    document |= _given(
        listen=flags.listen,
        device=flags.device,
        precision=flags.precision,
        scheduler=flags.scheduler,
        log_format=flags.log_format,
    )
    if flags.webhook:
        document.setdefault("webhooks", {})[DEFAULT_NAME] = {"url": flags.webhook}
    document["models"] = _select_models(document.get("models", {}), flags)
    for model in document["models"].values():
        model |= _given(
            estimator=flags.estimator, code=flags.code and code_from(Path.cwd(), flags.code)
        )
        model["streams"] = _select_streams(model.get("streams", {}), flags)
        for name, stream in model["streams"].items():
            stream |= _given(subfolders=flags.subfolders or None, sample=flags.sample)
            stream["window"] = _window(
                (f"{path}: window", document.get("window")),
                (f"{path}: the model's window", model.get("window")),
                (f"{path}: streams.{name}.window", stream.get("window")),
                ("the command line", _window_flags(flags)),
            )
            stream["alerts"] = {
                **document.get("alerts", {}),
                **model.get("alerts", {}),
                **stream.get("alerts", {}),
                **_given(accuracy_below=flags.accuracy_below),
            }
    return _validate(document, folder, "the command line", {})


def _apply_variables(document: Table) -> dict[str, str]:
    if not (names := [name for name in os.environ if name.startswith(VARIABLE_PREFIX)]):
        return {}
    # Imported only when needed: pydantic-settings adds about 15 ms to a command's start.
    from monitor.config.environment import apply_environment

    return apply_environment(document, VARIABLE_PREFIX, names)


def _read(path: Path) -> Table:
    try:
        return tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise MonitorError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise MonitorError(f"{path} is not UTF-8, which TOML requires; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise MonitorError(f"{path} is not valid TOML: {error}{_hint(text, error)}") from error


def _hint(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Names a non-ASCII character at the error, since a pasted quote or space can look right."""
    place = re.search(r"line (\d+), column (\d+)", str(error))
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
    return (
        "" if found.isascii() else f"; retype the {unicodedata.name(found, 'sign').lower()} there"
    )


def _validate(
    document: Table, folder: Path, origin: Path | str | None, variables: dict[str, str]
) -> Settings:
    try:
        return Settings.model_validate(document, context={"folder": folder})
    except ValidationError as error:
        at = {each["loc"][:1] for each in error.errors()}
        origins = [origin, *(name for name, key in variables.items() if at & {(), (key,)})]
        named = ", ".join(map(str, filter(None, origins)))
        raise MonitorError(f"{named}: {describe_invalid(error)}") from error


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
    if flags.stream or flags.source:
        having = {
            name: model
            for name, model in models.items()
            if flags.stream in model.get("streams", {})
        }
        if not having and len(models) > 1:
            raise MonitorError(f"choose one of {', '.join(models)} with --model")
        return having or models
    return models


def _select_streams(streams: Table, flags: Flags) -> Table:
    if streams and not flags.stream and not flags.source:
        return streams
    name = flags.stream or _only(streams, "--stream")
    if streams and name not in streams and not flags.source and not flags.bundle:
        raise MonitorError(f"no stream {name!r} is configured; there are {', '.join(streams)}")
    kept = streams.get(name, {})
    if flags.source:
        kept = {key: each for key, each in kept.items() if key not in SOURCE_KEYS}
    return {name: kept | flags.source}


def _only(table: Table, flag: str) -> str:
    if len(table) > 1:
        raise MonitorError(f"choose one of {', '.join(table)} with {flag}")
    return next(iter(table), DEFAULT_NAME)


def _window_flags(flags: Flags) -> Table:
    kinds = {"count": flags.window, "time": flags.window_every, "folder": flags.window_by_folder}
    chosen = [kind for kind, value in kinds.items() if value]
    if len(chosen) > 1:
        raise MonitorError(f"the flags ask for windows by {' and by '.join(chosen)}; choose one")
    by = chosen[0] if chosen else None
    return _given(by=by, size=flags.window, timeout=flags.window_timeout, every=flags.window_every)


def _window(*layers: tuple[str, Table | None]) -> Table:
    """Merges window settings; later layers win. Refuses a key for another kind of window.

    Each layer comes with its origin, for the error to name.
    """
    merged: Table = {"by": "count"}
    for origin, layer in layers:
        merged |= layer or {}
        for key in layer or {}:
            if (kind := WINDOW_KEYS.get(key, merged["by"])) != merged["by"]:
                problem = f'{key} applies to by = "{kind}", and these are by {merged["by"]}'
                raise MonitorError(f"{origin}: {problem}")
    return merged
