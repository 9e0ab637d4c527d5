"""Plain records that go in and out of the database.

Times are seconds since the epoch, so they are UTC. Accuracies are ratios from 0 to 1.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple, overload

from sqlalchemy import ColumnCollection, ColumnElement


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
    look: dict[str, Any] = field(default_factory=dict)
    """Brightness, sharpness and the like, and the commonest size."""
    out_of_range: bool = False
    reference_accuracy: float
    estimator: str
    bundle: str
    folder: str = ""
    first_image_at: float
    last_image_at: float
    scored_at: float


@overload
def is_frozen(window: WindowResult) -> bool: ...
@overload
def is_frozen(window: ColumnCollection[str, Any]) -> ColumnElement[bool]: ...
def is_frozen(window: Any) -> Any:
    """Whether the window shows a stuck camera. Given `windows.c`, the same test in SQL.

    Either 95% of it is one frame, so that a glitch does not hide a freeze, or it has at most two
    frames, as when a camera swaps two stale buffers.
    """
    return (window.effective_images < 1.11) | (window.distinct_images <= 2)


class ImageResult(NamedTuple):
    key: str
    made_at: float
    predicted: str | None = None
    confidence: float | None = None
    probability_correct: float | None = None
    contrastive_hit: bool | None = None
    error: str | None = None


class Thumbnail(NamedTuple):
    position: int
    key: str
    predicted: str
    chance: float
    """That the prediction is right; the model's confidence where the estimator gives none."""
    data: bytes


class BundleFacts(NamedTuple):
    id: str
    classes: list[str]
    look: dict[str, Any]
    """Of the images that it was calibrated on."""


class Label(NamedTuple):
    window_id: int
    position: int
    stream_id: int
    key: str
    predicted: str
    chance: float
    label: str | None = None
    """None until it is given. Empty for an image of no class."""


class Population(NamedTuple):
    """The images that a sample was drawn from."""

    images: int
    first_image_at: float
    last_image_at: float
    estimated_accuracy: float
    mean_chance: float


@dataclass(frozen=True)
class LabelResult:
    """What a history's labels say. All but the first three are of its newest finished sample."""

    labelled: int
    labelled_accuracy: float | None
    """Over all labels, however they were chosen."""
    awaited: int
    """Images of the newest sample that have no label yet."""
    sampled: int = 0
    measured_accuracy: float | None = None
    estimated_accuracy: float | None = None
    combined_accuracy: float | None = None
    lower: float | None = None
    upper: float | None = None
    first_image_at: float | None = None
    last_image_at: float | None = None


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
    memory: float = 0
    """What a sequential rule has summed so far."""
    message: dict[str, Any] | None = None
    """What they were told, while it fires."""


@dataclass(frozen=True)
class Notification:
    id: int
    payload: dict[str, Any]
    attempts: int


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
