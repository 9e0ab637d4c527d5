"""Queries on a history's windows and thumbnails, for the status page and to explain alerts."""

from collections.abc import Sequence
from dataclasses import fields
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Connection, Select, bindparam, cast, func, insert, select

from storage.records import Stream, Thumbnail, WindowResult, is_frozen
from storage.tables import images, thumbnails, windows

_STORED = select(
    windows.c.id, windows.c.stream_id, *(windows.c[each.name] for each in fields(WindowResult))
)
_HAS_ESTIMATE = windows.c.estimated_accuracy.is_not(None)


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
    """The window that the daemon scored last; for a backfill, the one with the newest images."""
    query = _latest(with_estimate, backfill=bool(stream.backfill_bundle))
    return next(iter(_fetch(connection, query, stream=stream.id)), None)


@cache
def _latest(with_estimate: bool, *, backfill: bool) -> Select[Any]:
    """Cached: building the query takes longer than running it, and `status` runs it per stream."""
    query = _STORED.filter_by(stream_id=bindparam("stream"))
    if with_estimate:
        query = query.where(_HAS_ESTIMATE)
    if backfill:
        query = query.order_by(windows.c.last_image_at.desc())
    return query.order_by(windows.c.id.desc()).limit(1)


def between(
    connection: Connection, stream_id: int, span: tuple[float, float], most: int, *, lowest: bool
) -> list[StoredWindow]:
    """The windows in a span of time, with the newest or the lowest estimates first."""
    query = _STORED.filter_by(stream_id=stream_id).where(windows.c.last_image_at.between(*span))
    if lowest:
        query = query.where(_HAS_ESTIMATE).order_by(windows.c.estimated_accuracy)
    order = (windows.c.last_image_at.desc(), windows.c.id.desc())
    return _fetch(connection, query.order_by(*order).limit(most))


def healthy_before(
    connection: Connection, later: StoredWindow, margin: float, most: int
) -> list[WindowResult]:
    """Earlier windows that are within `margin` of the reference and not frozen, newest first."""
    query = _STORED.filter_by(stream_id=later.stream_id, bundle=later.result.bundle).where(
        windows.c.last_image_at <= later.result.last_image_at,
        windows.c.id != later.id,
        windows.c.estimated_accuracy >= windows.c.reference_accuracy - margin,
        ~is_frozen(windows.c),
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
    """Estimates summed up in at most `points` equal spans, each with its lowest so dips show."""
    at, estimate = windows.c.last_image_at, windows.c.estimated_accuracy
    stretch = cast((at - span[0]) * (points / max(span[1] - span[0], 1e-3)), BigInteger)
    query = select(
        stretch.label("stretch"),
        func.min(at).label("first"),
        func.max(at).label("last"),
        func.count(estimate).label("windows"),
        (func.sum(estimate * windows.c.images) / func.sum(windows.c.images)).label("estimate"),
        func.min(estimate).label("lowest"),
        func.avg(windows.c.lower).label("lower"),
        func.avg(windows.c.upper).label("upper"),
        func.avg(windows.c.contrastive_accuracy).label("contrastive"),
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
