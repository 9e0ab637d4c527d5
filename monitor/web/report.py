"""The records and the interface through which the web server sees the daemon."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from monitor.config.settings import Settings
from monitor.reporting.gauges import NamedClasses
from monitor.reporting.snapshot import Snapshot
from monitor.sources.live.http import HttpSource
from storage.database import Database
from storage.records import LabelResult


@dataclass(frozen=True)
class StreamReport:
    """The present state of one running stream."""

    snapshot: Snapshot
    reference_accuracy: float
    backlog: int
    problem: str | None
    no_data_seconds: float | None = None
    """The limit of the stream's `no_data` rule, or None if that is off."""
    named_classes: NamedClasses = field(default_factory=NamedClasses)


@dataclass(frozen=True)
class Report:
    """The present state of the whole daemon, for /metrics, the health checks and the page."""

    streams: Sequence[StreamReport] = ()
    pending_notifications: Mapping[str, int] = field(default_factory=dict)
    own_problems: Sequence[str | None] = ()
    """The daemon's problems that belong to no single stream."""
    stuck: bool = False
    unwatched_folders: int = 0
    reload_ok: bool = True
    label_results: Mapping[int, LabelResult] = field(default_factory=dict)
    """By stream id."""
    bundles: Mapping[str, str] = field(default_factory=dict)
    """Bundle ids, by model."""
    rejected_notifications: Mapping[str, int] = field(default_factory=dict)
    devices: Mapping[str, str] = field(default_factory=dict)
    """The device in use, by model."""

    @property
    def problems(self) -> list[str]:
        stuck = "scoring is stuck" if self.stuck else None
        of_streams = (each.problem for each in self.streams)
        return list(dict.fromkeys(filter(None, (stuck, *self.own_problems, *of_streams))))


class Served(Protocol):
    """The interface of the daemon that the routes use. A reload changes all of its values."""

    settings: Settings

    @property
    def database(self) -> Database | None:
        """None while it starts, reloads or stops."""

    @property
    def posted_to(self) -> Mapping[tuple[str, str], HttpSource] | None:
        """The sources that take posted images, by model and stream."""

    def report(self) -> Report: ...
