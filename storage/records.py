"""Plain records that go in and out of the database.

Times are seconds since the epoch, so they are UTC. Accuracies are ratios from 0 to 1.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypedDict, overload

from sqlalchemy import ColumnCollection, ColumnElement, and_

NO_CLASS_NAME = ""
"""Stands for the true class of an image that belongs to none of the model's."""
HEALTHY_MARGIN, BAD_DROP = 0.025, 0.15


@dataclass(frozen=True)
class Stream:
    """One history of a stream's windows, with its totals: the live one, or a bundle's backfill."""

    id: int
    model: str
    stream: str
    backfill_bundle: str
    """Empty for the live history."""
    windows: int
    scored: int
    unreadable: int
    skipped: int
    """Images left out by sampling."""
    lost: int
    """Images that their source dropped before they could be read."""

    @property
    def origin(self) -> str:
        return "backfill" if self.backfill_bundle else "live"


class ClassFigures(TypedDict):
    """One class's figures in a window's result. Those that an estimator cannot give are None.

    Windows that were stored before schema 0006 have only the first two keys.
    """

    images: int
    """How many of the window's images were predicted as this class."""
    estimated_accuracy: float | None
    """The share of those that are right."""
    true_images: float | None
    """How many of the window's images are expected to be of this class."""
    share: float
    """`images`, as a share of the window."""
    usual_share: float | None
    recall: float | None
    """Recall and precision are over the last `windows` windows, since `first_image_at`."""
    recall_lower: float | None
    recall_upper: float | None
    reference_recall: float | None
    recall_shortfall: float | None
    """Standard errors by which it is under its reference."""
    precision: float | None
    precision_lower: float | None
    precision_upper: float | None
    reference_precision: float | None
    """The lower of what the reference gives at the usual class mix, and at the present one."""
    precision_shortfall: float | None
    windows: int | None
    first_image_at: float | None


@dataclass(frozen=True, kw_only=True)
class WindowResult:
    """The result of scoring one window: its counts, its estimates and when it was scored."""

    images: int
    """How many images were scored."""
    unreadable: int
    distinct_images: int = 0
    effective_images: float = 0
    """How many independent images they are worth, given the repeats among them."""
    estimated_accuracy: float | None = None
    lower: float | None = None
    upper: float | None = None
    contrastive_accuracy: float | None = None
    estimates: dict[str, float] = field(default_factory=dict)
    classes: dict[str, ClassFigures] = field(default_factory=dict)
    """Every class of the model, in its order."""
    look: dict[str, Any] = field(default_factory=dict)
    """Brightness, sharpness and the like, and the commonest size."""
    out_of_range: bool = False
    reference_accuracy: float
    """What the reference's recalls give at the stream's usual class mix."""
    estimator: str
    bundle: str
    folder: str = ""
    first_image_at: float
    last_image_at: float
    scored_at: float
    images_changed: bool = False
    """Whether it can be told from the labelled reference images, whatever its class mix."""
    late: bool = False
    """Whether its images came after newer ones. It is then history, and moves no gauge or alert."""
    confusion: dict[str, dict[str, float]] = field(default_factory=dict)
    """Expected counts by true and then predicted class. With many classes, the largest."""
    balanced_accuracy: float | None = None
    macro_f1: float | None = None
    reference_at_mix: float | None = None
    """What the reference's recalls give at this window's own class mix."""
    distance: float | None = None
    """From the labelled images, in their standard deviations. It is 0 if chance explains it."""
    unfamiliar_share: float | None = None
    """The share of its images that are unlike any labelled one."""
    own_error: float = 0
    """The part of the interval's half-width that is the estimator's own error."""
    top1_tracks_accuracy: bool = True
    """Whether SimCLR top-1 rose and fell with this model's accuracy at calibration."""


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


def why_unknown(window: WindowResult) -> str | None:
    """Why the window's estimate says nothing about accuracy, or None if it does or there is none.

    Such an estimate is stored as the estimator gave it, and may look healthy.
    """
    if window.estimated_accuracy is None:
        return None
    if is_frozen(window):
        return "frozen"
    return "out of range" if window.out_of_range else None


def known_estimate(window: WindowResult) -> float | None:
    """The estimate to judge or average: None if it is missing, out of range or frozen."""
    return None if why_unknown(window) else window.estimated_accuracy


def expected_accuracy(window: WindowResult) -> float:
    """The accuracy that a drop is measured from. A harder class mix lowers it.

    That excuse is for unchanged images only: in changed ones, a fault can pass for a new mix.
    """
    if window.reference_at_mix is None or window.images_changed:
        return window.reference_accuracy
    return min(window.reference_accuracy, window.reference_at_mix)


def is_healthy(window: WindowResult) -> bool:
    """Whether its estimate is about as expected, and no bad drop can hide in changed images."""
    estimate, expected = known_estimate(window), expected_accuracy(window)
    if estimate is None or estimate < expected - HEALTHY_MARGIN:
        return False
    return not window.images_changed or (window.lower or 0) > expected - BAD_DROP


def is_known(columns: ColumnCollection[str, Any]) -> ColumnElement[bool]:
    """The SQL test, on `windows.c`, for the windows that have a `known_estimate`."""
    return and_(columns.estimated_accuracy.is_not(None), ~columns.out_of_range, ~is_frozen(columns))


class ImageResult(NamedTuple):
    """The result for one image: its prediction, or the error that kept it from being read.

    The fields are in the order of the `images` table's columns.
    """

    key: str
    made_at: float
    predicted: str | None = None
    confidence: float | None = None
    probability_correct: float | None = None
    contrastive_hit: bool | None = None
    error: str | None = None
    other_class: str | None = None
    """Its likeliest true class but the predicted one, which may be `NO_CLASS_NAME`."""
    other_probability: float | None = None


class Thumbnail(NamedTuple):
    """A small picture of an image whose prediction is likely to be wrong."""

    position: int
    key: str
    predicted: str
    chance: float
    """The chance that the prediction is right: the estimator's, or else the model's confidence."""
    data: bytes
    other_class: str | None = None
    other_probability: float | None = None


class BundleFacts(NamedTuple):
    """The facts about a bundle that are stored in the database."""

    id: str
    classes: list[str]
    look: dict[str, Any]
    """Brightness, sharpness and the like of the images that it was calibrated on."""


class Label(NamedTuple):
    """A scored image, with its true class once someone has given it."""

    window_id: int
    position: int
    stream_id: int
    key: str
    predicted: str
    chance: float
    label: str | None = None
    """None until it is given. Empty for an image of no class."""
    other_class: str | None = None
    other_probability: float | None = None


class Population(NamedTuple):
    """A summary of the images that a sample was drawn from."""

    images: int
    first_image_at: float
    last_image_at: float
    estimated_accuracy: float | None
    """Of all but the `unknown_images`, and None if that leaves none."""
    mean_chance: float
    unknown_images: int = 0
    """Those in windows that are out of range or frozen."""
    predicted: Mapping[str, tuple[int, float]] = {}
    """Each predicted class's images, and their summed chances. Empty before schema 0006."""
    mistakes: Sequence[tuple[str, str, float]] = ()
    """The likeliest mistakes: `other_class`, predicted class, and summed `other_probability`."""


class LabelledClass(TypedDict):
    """One class's figures from late labels. The keys mean what they do in `ClassFigures`.

    A figure that no label bears on is None, and its 90% interval is from 0 to 1.
    """

    images: int
    """How many images were predicted as this class."""
    true_images: float
    """How many are of this class."""
    recall: float | None
    recall_lower: float
    recall_upper: float
    precision: float | None
    precision_lower: float
    precision_upper: float


class LabelFigures(TypedDict):
    """The figures by class that late labels give, named as in a `WindowResult`."""

    classes: dict[str, LabelledClass]
    """Every class of the model, in its order."""
    confusion: dict[str, dict[str, float]]
    """Counts by true and then predicted class. With many classes, the largest."""
    balanced_accuracy: float | None
    """The mean of the recalls that are not None."""
    macro_f1: float | None


@dataclass(frozen=True)
class LabelResult:
    """The accuracy, and the figures by class, that a history's labels measure.

    The fields from `sampled` to `unknown_images` describe its newest fully labelled sample.
    A result that was stored before schema 0006 has no figures by class.
    """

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
    unknown_images: int = 0
    """Images that the sample was drawn from and that `estimated_accuracy` leaves out."""
    bundle: str = ""
    """The bundle whose answers were labelled."""
    labelled_figures: LabelFigures | None = None
    """Measured on all labels, however they were chosen. Its counts are of labelled images."""
    measured_figures: LabelFigures | None = None
    """Measured on the newest fully labelled sample. Its counts are of the sample's images."""
    combined_figures: LabelFigures | None = None
    """That sample joined with the estimates. Its counts are of all the images it was drawn from."""


class LedgerEntry(NamedTuple):
    """The version of a source key that was last consumed."""

    stamp: int
    digest: int
    size: int
    readable: bool
    forget_at: int | None = None
    """When to delete the entry. A missing file has a mark here: see `ledger.MISSING_MARK`."""


class Spooled(NamedTuple):
    """An image that was posted over HTTP, and is kept until its window is stored."""

    key: str
    made_at: float
    data: bytes


@dataclass(frozen=True)
class AlertState:
    """The state of one alert rule on one stream."""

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
    """The message that announced it, kept while it fires."""


@dataclass(frozen=True)
class Notification:
    """A message in the outbox, with the number of attempts to deliver it so far."""

    id: int
    payload: dict[str, Any]
    attempts: int


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
