"""Every setting of the daemon, with its default and its limits."""

import ipaddress
import json
import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    HttpUrl,
    SecretStr,
    StrictInt,
    ValidationInfo,
    model_validator,
)

from alerts.rules import DEFAULT_CLASS_DROP, ShareRange

Precision = Literal["auto", "fp32"]
MIN_IMAGES = 30
"""A window with fewer images gives no estimate."""
MAX_WINDOW = 1_000_000
MAX_UNCOUNTED_WINDOW = 50_000
"""A window by time or by folder closes here, since each image in it takes 10 KB or more."""
MAX_STREAMS = 1000
DEFAULT_FPS, MAX_FPS = 1, 1000
DEFAULT_DATABASE = "sqlite:///monitor.db"
DEFAULT_NAME = "default"
SECONDS_IN = {"": 1, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
SECONDS_IN |= {"h": 3600, "hour": 3600, "d": 86400, "day": 86400}


class Address(NamedTuple):
    """A host and port to listen on."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"


def _address(value: Any) -> Address:
    host, _, port = str(value).rpartition(":")
    if not port.isdecimal() or int(port) > 65535 or re.search("[/@]", host):
        raise ValueError(f"{value!r} is not HOST:PORT, as in 127.0.0.1:9753")
    return Address(host.strip("[]") or "127.0.0.1", int(port))


def as_seconds(value: Any) -> float:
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


def _count(value: Any) -> Any:
    """Accepts a number in quotes. The rest is left to the strict check, which refuses `true`."""
    return int(value) if isinstance(value, str) and value.strip().isdecimal() else value


def _switch(value: Any) -> Any:
    return None if value is False or str(value).lower() == "off" else value


def _share(value: Any) -> float:
    return 1 if str(value).strip() in ("1", "1.0", "100%") else _ratio(value)


def _listed(value: Any) -> Any:
    """An environment variable gives a list as JSON."""
    try:
        return json.loads(value) if isinstance(value, str) and value.startswith("[") else value
    except ValueError:
        return value


def _class_names(value: Any) -> tuple[str, ...]:
    names = names if isinstance(names := _listed(value), list | tuple) else [names]
    if not names or any(type(name) not in (str, int) for name in names):
        raise ValueError(f'{value!r} is not a list of class names, such as ["scratch", "dent"]')
    return tuple(map(str, names))


def _share_range(name: str, value: Any) -> ShareRange:
    if not isinstance(ends := _listed(value), list | tuple):
        ends = [0, ends]
    try:
        lower, upper = (0 if str(x).strip() in ("0", "0.0", "0%") else _share(x) for x in ends)
        if 0 < upper - lower < 1:
            return ShareRange(lower, upper)
    except ValueError:
        pass
    raise ValueError(
        f'{name!r} needs an upper limit such as "15%", or a range such as ["2%", "15%"], '
        f"and has {value!r}"
    )


def _share_limits(value: Any) -> dict[str, ShareRange] | float:
    if isinstance(value, dict):
        return {name: _share_range(name, each) for name, each in value.items()}
    if isinstance(value, bool | list):
        raise ValueError("give limits by class, as in { defective = 0.15 }, or one ratio for all")
    return _ratio(value)


def _table_or_url(value: Any) -> Any:
    """`http = true` and `video = "URL"` are short for tables of defaults."""
    return {} if value is True else {"url": value} if isinstance(value, str) else value


def _url_or_path(value: str, info: ValidationInfo) -> str:
    return value if "://" in value else str(_beside_the_config(Path(_local(value)), info))


def _database(value: str) -> str:
    if "://" not in value and (
        re.search(r"(^|\s)(host|dbname|password) *=", value) or _is_url(value)
    ):
        raise ValueError("use sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME")
    return value


def _redis_url(value: str) -> str:
    # The start of the password would be taken for the host and port, and shown in errors.
    if re.match(r"rediss?://[^/?#]*[/?#]", value) and "@" in re.sub(
        r"^\w+://[^/?#]*|[?&]\w+=[^&]*", "", value
    ):
        raise ValueError("write / ? and # in the password as %2F, %3F and %23")
    return value


def _shown(value: Any) -> Any:
    if re.search("[@?]", str(value)):
        raise ValueError("this address is shown to people, so it takes no password and no query")
    return value


def _token(value: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]{16,}", value.get_secret_value()):
        raise ValueError("use 16 or more characters and no spaces, as from `openssl rand -hex 24`")
    return value


def _is_url(path: str) -> bool:
    """Whether a path looks like a URL, even a mistyped one that lacks a slash or its scheme."""
    return bool(re.search(r"(^|/)([a-z][\w+]+:/|[^/:]+:[^/]+@)", path)) and not os.path.exists(path)


def _local(value: Any) -> Any:
    if not str(value).strip():
        raise ValueError('it is empty; write "." for the folder of the config')
    if _is_url(str(value)):
        raise ValueError("this is no local path; only `video` takes a URL, as rtsp://HOST/PATH")
    return value


def _beside_the_config(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "")) / os.path.expanduser(path)


def code_from(folder: Path, spec: str) -> str:
    """Returns a model's spec, with any relative file name in it resolved from `folder`."""
    names_a_file = ":" not in spec or ".py:" in spec
    return str(folder / os.path.expanduser(spec)) if names_a_file else spec


def _code(spec: str, info: ValidationInfo) -> str:
    return code_from(_beside_the_config(Path(), info), spec)


def check_name(value: str) -> str:
    if not 0 < len(value) <= 100 or not value.isprintable():
        raise ValueError(f"{value!r} is not a name of 1 to 100 printable characters")
    return value


Count = Annotated[StrictInt, BeforeValidator(_count)]
Seconds = Annotated[float, BeforeValidator(as_seconds)]
Ratio = Annotated[float, BeforeValidator(_ratio)]
OrOff = BeforeValidator(_switch)
Share = Annotated[float, BeforeValidator(_share)]
OrShort = BeforeValidator(_table_or_url)
LocalPath = Annotated[Path, BeforeValidator(_local), AfterValidator(_beside_the_config)]
Name = Annotated[str, AfterValidator(check_name)]
ClassNames = Annotated[tuple[str, ...], BeforeValidator(_class_names)]
ShareLimits = Annotated[dict[str, ShareRange] | float, BeforeValidator(_share_limits)]


class Section(BaseModel):
    """A table of `monitor.toml`. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class WindowSettings(Section):
    """When a window closes: by count, by time or by folder."""

    by: Literal["count", "time", "folder"] = "count"
    size: Count = Field(default=500, ge=1, le=MAX_WINDOW)
    timeout: Seconds = 900
    every: Seconds = 900
    settle: Seconds = 15


WINDOW_KEYS = {"size": "count", "timeout": "count", "every": "time", "settle": "folder"}


class AlertSettings(Section):
    """Which alert rules are on, and their thresholds. `alert_rules.py` builds the rules."""

    accuracy_drop: Annotated[Ratio | None, OrOff] = 0.05
    accuracy_below: Annotated[Ratio | None, OrOff] = None
    decline: Annotated[Ratio | None, OrOff] = None
    recall_drop: Annotated[Ratio | None, OrOff] = DEFAULT_CLASS_DROP
    precision_drop: Annotated[Ratio | None, OrOff] = DEFAULT_CLASS_DROP
    class_share: Annotated[ShareLimits | None, OrOff] = None
    classes: Annotated[ClassNames | None, OrOff] = None
    unverified: bool = True
    out_of_range: bool = True
    frozen_feed: bool = True
    unreadable: Annotated[Ratio | None, OrOff] = 0.1
    no_data: Annotated[Seconds | None, OrOff] = 3600
    backlog: Annotated[Seconds | None, OrOff] = None
    for_windows: Count = Field(default=2, ge=1)


class HttpSettings(Section):
    """The settings of a stream that takes posted images."""

    spool: ByteSize = Field(default=ByteSize(2**30), gt=0)


class RedisSettings(Section):
    """The settings of a stream that reads a Redis stream."""

    url: Annotated[str, AfterValidator(_redis_url)]
    key: str
    field: str = "image"
    group: str | None = None
    reclaim_after: Seconds = 60


class VideoSettings(Section):
    """The settings of a stream that reads a camera or video files."""

    url: Annotated[str, AfterValidator(_url_or_path)]
    fps: float = Field(default=DEFAULT_FPS, gt=0, le=MAX_FPS)


@dataclass(frozen=True)
class SourceKey:
    """Marks a key that selects a stream's source: the module of that name in `sources/live`."""

    packages: tuple[str, ...] = ()
    """What that module imports from the optional extra of the same name."""


class StreamSettings(Section):
    """One stream of images: its source, its windows and its alerts."""

    watch: Annotated[LocalPath | None, SourceKey()] = None
    http: Annotated[HttpSettings | None, OrShort, OrOff, SourceKey()] = None
    redis: Annotated[RedisSettings | None, SourceKey(("redis",))] = None
    video: Annotated[VideoSettings | None, OrShort, SourceKey(("av",))] = None
    subfolders: bool = False
    max_streams: Count = Field(default=100, ge=1, le=MAX_STREAMS)
    sample: Share = 1
    scan_every: Seconds = 10
    write_grace: Seconds = 15
    window: WindowSettings = WindowSettings()
    alerts: AlertSettings = AlertSettings()

    @property
    def source_keys(self) -> list[str]:
        """The source keys that are set: one, or none for a stream that is only backfilled."""
        return [key for key in SOURCE_KEYS if getattr(self, key)]

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        given = self.source_keys
        if len(given) > 1:
            raise ValueError(f"a stream has one source, and this has {' and '.join(given)}")
        if self.subfolders and given and not self.watch:
            raise ValueError(f"subfolders goes with watch, not with {given[0]}")
        return self


SOURCE_KEYS = {
    key: mark
    for key, field in StreamSettings.model_fields.items()
    for mark in field.metadata
    if isinstance(mark, SourceKey)
}


class ModelSettings(Section):
    """One monitored model: its bundle and its streams."""

    bundle: LocalPath
    code: Annotated[str, AfterValidator(_code)] | None = None
    estimator: str | None = None
    window: WindowSettings = WindowSettings()
    alerts: AlertSettings = AlertSettings()
    streams: dict[Name, StreamSettings] = {}


class WebhookSettings(Section):
    """Where a webhook or an Alertmanager listens."""

    url: HttpUrl


class AppriseSettings(Section):
    """A notification service, as an Apprise URL."""

    url: str


class RetentionSettings(Section):
    """For how long per-image rows and thumbnails are kept."""

    images: Annotated[Seconds | None, OrOff] = 30 * 86400
    thumbnails: Annotated[Seconds | None, OrOff] = 30 * 86400


class Settings(Section):
    """The whole of `monitor.toml`."""

    db: Annotated[str, AfterValidator(_database)] = DEFAULT_DATABASE
    listen: Annotated[Address, BeforeValidator(_address)] = Address("127.0.0.1", 9753)
    token: Annotated[SecretStr, AfterValidator(_token)] | None = None
    device: str = "auto"
    precision: Precision = "auto"
    scheduler: Annotated[str, AfterValidator(_shown)] | None = None
    window: WindowSettings = WindowSettings()
    alerts: AlertSettings = AlertSettings()
    public_url: Annotated[HttpUrl, AfterValidator(_shown)] | None = None
    log_format: Literal["plain", "json"] = "plain"
    thumbnails: Count = Field(default=12, ge=0, le=100)
    retention: RetentionSettings = RetentionSettings()
    webhooks: dict[Name, WebhookSettings] = {}
    alertmanagers: dict[Name, WebhookSettings] = {}
    apprise: dict[Name, AppriseSettings] = {}
    models: dict[Name, ModelSettings] = {}

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        streams = [each for model in self.models.values() for each in model.streams.values()]
        if len(streams) > MAX_STREAMS:
            raise ValueError(
                f"{len(streams):,} streams are over the limit of {MAX_STREAMS:,}; run more daemons"
            )
        return self

    def page_url(self, bound: Address) -> str:
        """Where people reach the status page."""
        anywhere = bound.host in ("0.0.0.0", "::")
        address = bound._replace(host=socket.gethostname()) if anywhere else bound
        return str(self.public_url or f"http://{address}").rstrip("/") + "/"
