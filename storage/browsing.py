"""Queries on a history's windows and thumbnails, for the status page and to explain alerts."""

from collections.abc import Sequence
from dataclasses import fields
from functools import cache
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from sqlalchemy import BigInteger, Connection, Select, bindparam, cast, func, insert, select

from storage.records import Stream, Thumbnail, WindowResult, is_known
from storage.tables import images, thumbnails, windows

_STORED = select(
    windows.c.id, windows.c.stream_id, *(windows.c[each.name] for each in fields(WindowResult))
)
_HAS_ESTIMATE = windows.c.estimated_accuracy.is_not(None)
_KNOWN = is_known(windows.c)

Order = Literal["newest", "lowest", "unknown"]


class StoredWindow(NamedTuple):
    """A window's result, with its row id and its stream's."""

    id: int
    stream_id: int
    result: WindowResult


def _fetch(connection: Connection, query: Select[Any], **values: int) -> list[StoredWindow]:
    rows = (row._asdict() for row in connection.execute(query, values))
    return [StoredWindow(row.pop("id"), row.pop("stream_id"), WindowResult(**row)) for row in rows]


def window(connection: Connection, window_id: int) -> StoredWindow | None:
    return next(iter(_fetch(connection, _STORED.where(windows.c.id == window_id))), None)


def latest(
    connection: Connection, stream: Stream, *, with_estimate: bool = False
) -> StoredWindow | None:
    """The last window that was not late; for a backfill, the one with the newest images."""
    query = _latest(with_estimate, backfill=bool(stream.backfill_bundle))
    return next(iter(_fetch(connection, query, stream=stream.id)), None)


@cache
def _latest(with_estimate: bool, *, backfill: bool) -> Select[Any]:
    """Cached: building the query takes longer than running it, and `status` runs it per stream."""
    query = _STORED.filter_by(stream_id=bindparam("stream")).where(~windows.c.late)
    if with_estimate:
        query = query.where(_HAS_ESTIMATE)
    if backfill:
        query = query.order_by(windows.c.last_image_at.desc())
    return query.order_by(windows.c.id.desc()).limit(1)


def latest_known(
    connection: Connection, stream: Stream, bundle: str, estimator: str, most: int
) -> list[WindowResult]:
    """The last windows that have a known estimate and were not late, back to a change of scorer."""
    query = _STORED.filter_by(stream_id=stream.id).where(_KNOWN, ~windows.c.late)
    results = (
        x.result for x in _fetch(connection, query.order_by(windows.c.id.desc()).limit(most))
    )
    return list(takewhile(lambda x: (x.bundle, x.estimator) == (bundle, estimator), results))


def between(
    connection: Connection, stream_id: int, span: tuple[float, float], most: int, order: Order
) -> list[StoredWindow]:
    """The windows in a span of time, with the newest or the lowest known estimates first.

    `unknown` gives only those that are out of range or frozen, newest first.
    """
    query = _STORED.filter_by(stream_id=stream_id).where(windows.c.last_image_at.between(*span))
    if order == "lowest":
        query = query.where(_KNOWN).order_by(windows.c.estimated_accuracy)
    elif order == "unknown":
        query = query.where(_HAS_ESTIMATE, ~_KNOWN)
    newest = (windows.c.last_image_at.desc(), windows.c.id.desc())
    return _fetch(connection, query.order_by(*newest).limit(most))


def healthy_before(
    connection: Connection, later: StoredWindow, margin: float, most: int, bad_drop: float = 1
) -> list[WindowResult]:
    """Earlier windows with a known estimate within `margin` of the reference, newest first.

    A window of changed images is left out if its interval reaches `bad_drop` under the reference.
    """
    query = _STORED.filter_by(stream_id=later.stream_id, bundle=later.result.bundle).where(
        windows.c.last_image_at <= later.result.last_image_at,
        windows.c.id != later.id,
        windows.c.estimated_accuracy >= windows.c.reference_accuracy - margin,
        _KNOWN,
        ~windows.c.images_changed | (windows.c.lower > windows.c.reference_accuracy - bad_drop),
    )
    query = query.order_by(windows.c.last_image_at.desc()).limit(most)
    return [each.result for each in _fetch(connection, query)]


def first_time(connection: Connection, stream_id: int) -> float | None:
    query = select(func.min(windows.c.last_image_at)).filter_by(stream_id=stream_id)
    first: float | None = connection.scalar(query)
    return first


def series(
    connection: Connection, stream_id: int, span: tuple[float, float], points: int
) -> list[dict[str, Any]]:
    """Estimates summed up in at most `points` equal spans, each with its lowest so dips show.

    Windows that are out of range or frozen are only counted, as `unknown`.
    """
    at, estimate, size = windows.c.last_image_at, windows.c.estimated_accuracy, windows.c.images
    stretch = cast((at - span[0]) * (points / max(span[1] - span[0], 1e-3)), BigInteger)
    query = select(
        stretch.label("stretch"),
        func.min(at).label("first"),
        func.max(at).label("last"),
        func.count(estimate).filter(_KNOWN).label("windows"),
        func.count(estimate).filter(~_KNOWN).label("unknown"),
        (func.sum(estimate * size).filter(_KNOWN) / func.sum(size).filter(_KNOWN)).label(
            "estimate"
        ),
        func.min(estimate).filter(_KNOWN).label("lowest"),
        func.avg(windows.c.lower).filter(_KNOWN).label("lower"),
        func.avg(windows.c.upper).filter(_KNOWN).label("upper"),
        func.avg(windows.c.contrastive_accuracy).filter(_KNOWN).label("contrastive"),
        func.avg(windows.c.reference_accuracy).label("reference"),
    ).where(windows.c.stream_id == stream_id, at.between(*span), _HAS_ESTIMATE)
    rows = connection.execute(query.group_by("stretch").order_by("stretch")).mappings()
    return [{name: row[name] for name in row if name != "stretch"} for row in rows]


def errors_of(connection: Connection, window_id: int, most: int) -> list[dict[str, str]]:
    query = select(images.c.key, images.c.error).filter_by(window_id=window_id)
    query = query.where(images.c.error.is_not(None)).order_by(images.c.position).limit(most)
    return [row._asdict() for row in connection.execute(query)]


def add_thumbnails(connection: Connection, window_id: int, rows: Sequence[Thumbnail]) -> None:
    if rows:
        values = [{"window_id": window_id, **each._asdict()} for each in rows]
        connection.execute(insert(thumbnails), values)


def thumbnails_of(connection: Connection, window_id: int) -> list[Thumbnail]:
    """A window's thumbnails, with the most likely wrong first."""
    query = select(*(thumbnails.c[name] for name in Thumbnail._fields))
    query = query.filter_by(window_id=window_id).order_by(thumbnails.c.chance)
    return [Thumbnail(*row) for row in connection.execute(query)]
