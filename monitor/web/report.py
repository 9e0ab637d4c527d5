"""What the daemon tells its web server about itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from monitor.snapshot import Snapshot


@dataclass(frozen=True)
class StreamReport:
    snapshot: Snapshot
    reference_accuracy: float
    backlog: int
    problem: str | None


@dataclass(frozen=True)
class Report:
    streams: Sequence[StreamReport] = ()
    pending_notifications: Mapping[str, int] = field(default_factory=dict)
    own_problems: Sequence[str | None] = ()
    """Those of no one stream."""
    stuck: bool = False
    unwatched_folders: int = 0

    @property
    def problems(self) -> list[str]:
        stuck = "scoring is stuck" if self.stuck else None
        of_streams = (each.problem for each in self.streams)
        return list(dict.fromkeys(filter(None, (stuck, *self.own_problems, *of_streams))))
