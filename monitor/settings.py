"""Every setting of the daemon, with its default and its limits."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    ValidationInfo,
)

MIN_IMAGES = 30
"""A window of fewer gives no estimate."""
MAX_WINDOW = 1_000_000
DEFAULT_DATABASE = "sqlite:///monitor.db"
DEFAULT_NAME = "default"
SECONDS_IN = {"": 1, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
SECONDS_IN |= {"h": 3600, "hour": 3600, "d": 86400, "day": 86400}


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _address(value: Any) -> Address:
    host, _, port = str(value).rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{value!r} is not HOST:PORT, as in 127.0.0.1:9753")
    return Address(host.strip("[]") or "127.0.0.1", int(port))


def _seconds(value: Any) -> float:
    found = re.fullmatch(
        r"(\d+\.?\d*) *(sec|second|min|minute|hour|day|[smhd]?)((?<=\w\w\w)s)?",
        str(value).strip().lower(),
    )
    if not found or not 0 < float(found[1]) * SECONDS_IN[found[2]] <= 366 * 86400:
        raise ValueError(f"{value!r} is not a duration of up to a year, such as 90s, 15m or 2h")
    return float(found[1]) * SECONDS_IN[found[2]]


def _ratio(value: Any) -> float:
    text = str(value).strip()
    if re.fullmatch(r"\d*\.?\d+ *%?", text):
        ratio = float(text.rstrip("%")) / (100 if text.endswith("%") else 1)
        if 0 < ratio < 1:
            return ratio
    raise ValueError(f'{value!r} is not a ratio between 0 and 1; five points are 0.05 or "5%"')


def _switch(value: Any) -> Any:
    return None if value is False or str(value).lower() == "off" else value


def _beside_the_config(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "")) / path.expanduser()


def code_from(folder: Path, spec: str) -> str:
    """A model's spec, with the file in it, if there is one, found from `folder`."""
    names_a_file = ":" not in spec or ".py:" in spec
    return str(folder / Path(spec).expanduser()) if names_a_file else spec


def _code(spec: str, info: ValidationInfo) -> str:
    return code_from(_beside_the_config(Path(), info), spec)


def _name(value: str) -> str:
    if not 0 < len(value) <= 100 or not value.isprintable():
        raise ValueError(f"{value!r} is not a name of 1 to 100 printable characters")
    return value


Seconds = Annotated[float, BeforeValidator(_seconds)]
Ratio = Annotated[float, BeforeValidator(_ratio)]
OrOff = BeforeValidator(_switch)
LocalPath = Annotated[Path, AfterValidator(_beside_the_config)]
Name = Annotated[str, AfterValidator(_name)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class WindowSettings(Section):
    by: Literal["count", "time", "folder"] = "count"
    size: int = Field(default=500, strict=True, ge=1, le=MAX_WINDOW)
    timeout: Seconds = 900
    every: Seconds = 900
    settle: Seconds = 15


WINDOW_KEYS = {"size": "count", "timeout": "count", "every": "time", "settle": "folder"}


class AlertSettings(Section):
    accuracy_drop: Annotated[Ratio | None, OrOff] = 0.05
    accuracy_below: Annotated[Ratio | None, OrOff] = None
    out_of_range: bool = True
    frozen_feed: bool = True
    unreadable: Annotated[Ratio | None, OrOff] = 0.1
    no_data: Annotated[Seconds | None, OrOff] = 3600
    for_windows: int = Field(default=2, strict=True, ge=1)


class StreamSettings(Section):
    watch: LocalPath | None = None
    scan_every: Seconds = 10
    write_grace: Seconds = 15
    window: WindowSettings = WindowSettings()
    alerts: AlertSettings = AlertSettings()


class ModelSettings(Section):
    bundle: LocalPath
    code: Annotated[str, AfterValidator(_code)] | None = None
    estimator: str | None = None
    streams: dict[Name, StreamSettings] = {}


class WebhookSettings(Section):
    url: HttpUrl


class Settings(Section):
    db: str = DEFAULT_DATABASE
    listen: Annotated[Address, BeforeValidator(_address)] = Address("127.0.0.1", 9753)
    device: str = "auto"
    window: WindowSettings = WindowSettings()
    alerts: AlertSettings = AlertSettings()
    webhooks: dict[Name, WebhookSettings] = {}
    models: dict[Name, ModelSettings] = {}
