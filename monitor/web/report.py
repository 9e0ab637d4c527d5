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
    problem: str | None = None
    """One that stops every stream."""
    stuck: bool = False

    @property
    def problems(self) -> list[str]:
        stuck = "scoring is stuck" if self.stuck else None
        return list(filter(None, (stuck, self.problem, *(each.problem for each in self.streams))))
