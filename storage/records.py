"""Plain records that go in and out of the database.

Times are seconds since the epoch, so they are UTC. Accuracies are ratios from 0 to 1.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Stream:
    """One history of windows: the live one, or the backfill by one bundle."""

    id: int
    model: str
    stream: str
    backfill_bundle: str
    """Empty for the live history."""
    windows: int
    scored: int
    unreadable: int
    skipped: int
    """Left out by sampling."""
    lost: int
    """Dropped by their source before they could be read."""

    @property
    def origin(self) -> str:
        return "backfill" if self.backfill_bundle else "live"


@dataclass(frozen=True, kw_only=True)
class WindowResult:
    images: int
    """How many were scored."""
    unreadable: int
    distinct_images: int = 0
    effective_images: float = 0
    """How many independent images they are worth, given the repeats among them."""
    estimated_accuracy: float | None = None
    lower: float | None = None
    upper: float | None = None
    contrastive_accuracy: float | None = None
    estimates: dict[str, float] = field(default_factory=dict)
    classes: dict[str, dict[str, float]] = field(default_factory=dict)
    """By predicted class: its `images`, and the `estimated_accuracy` of those."""
    out_of_range: bool = False
    reference_accuracy: float
    estimator: str
    bundle: str
    folder: str = ""
    first_image_at: float
    last_image_at: float
    scored_at: float


class ImageResult(NamedTuple):
    key: str
    made_at: float
    predicted: str | None = None
    confidence: float | None = None
    probability_correct: float | None = None
    contrastive_hit: bool | None = None
    error: str | None = None


class LedgerEntry(NamedTuple):
    """The version of a source key that was last consumed."""

    stamp: int
    digest: int
    size: int
    readable: bool
    forget_at: int | None = None
    """For a key that is no file's, and so is never seen to be gone."""


class Spooled(NamedTuple):
    key: str
    made_at: float
    data: bytes


@dataclass(frozen=True)
class AlertState:
    firing: bool = False
    since: float | None = None
    """When the present run of breaches began."""
    breaches: int = 0
    summary: str = ""
    announced: bool = False
    """Whether people were last told that it fires. It lags `firing` during a catch-up."""


@dataclass(frozen=True)
class Notification:
    id: int
    payload: dict[str, Any]
    attempts: int


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
