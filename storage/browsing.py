"""Queries on a history's windows and thumbnails, for the status page and to explain alerts."""

from collections.abc import Sequence
from dataclasses import fields
from functools import cache
from itertools import islice, takewhile
from typing import Any, Literal, NamedTuple

from sqlalchemy import BigInteger, Connection, Row, Select, bindparam, cast, func, insert, select

from storage.records import Stream, Thumbnail, WindowResult, is_healthy, is_known
from storage.tables import images, thumbnails, windows

_STORED = select(
    windows.c.id, windows.c.stream_id, *(windows.c[each.name] for each in fields(WindowResult))
)
BY_CLASS = ("classes", "confusion")
"""The fields of a result that grow with the number of classes."""
_BRIEF = select(*(each for each in _STORED.selected_columns if each.name not in BY_CLASS))
_HAS_ESTIMATE = windows.c.estimated_accuracy.is_not(None)
_KNOWN = is_known(windows.c)

LOOK_BACK = 5000

Order = Literal["newest", "lowest", "unknown"]


class StoredWindow(NamedTuple):
    """A window's result, with its row id and its stream's."""

    id: int
    stream_id: int
    result: WindowResult


def _fetch(connection: Connection, query: Select[Any], **values: int) -> list[StoredWindow]:
    return list(map(_stored, connection.execute(query, values)))


def _stored(row: Row[Any]) -> StoredWindow:
    values = row._asdict()
    return StoredWindow(values.pop("id"), values.pop("stream_id"), WindowResult(**values))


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

    `unknown` gives only those that are out of range or frozen, newest first. The fields in
    `BY_CLASS` are not read, and are empty.
    """
    query = _BRIEF.filter_by(stream_id=stream_id).where(windows.c.last_image_at.between(*span))
    if order == "lowest":
        query = query.where(_KNOWN).order_by(windows.c.estimated_accuracy)
    elif order == "unknown":
        query = query.where(_HAS_ESTIMATE, ~_KNOWN)
    newest = (windows.c.last_image_at.desc(), windows.c.id.desc())
    return _fetch(connection, query.order_by(*newest).limit(most))


def healthy_before(connection: Connection, later: StoredWindow, most: int) -> list[WindowResult]:
    """The healthy ones among the `LOOK_BACK` known windows before this one, newest first."""
    newest_first = (windows.c.last_image_at.desc(), windows.c.id.desc())
    earlier = _BRIEF.filter_by(stream_id=later.stream_id, bundle=later.result.bundle).where(
        windows.c.last_image_at <= later.result.last_image_at, windows.c.id != later.id, _KNOWN
    )
    with connection.execute(earlier.order_by(*newest_first).limit(LOOK_BACK)) as rows:
        ids = list(islice((x.id for x in map(_stored, rows) if is_healthy(x.result)), most))
    query = _STORED.where(windows.c.id.in_(ids)).order_by(*newest_first)
    return [each.result for each in _fetch(connection, query)]


def first_time(connection: Connection, stream_id: int) -> float | None:
    query = select(func.min(windows.c.last_image_at)).filter_by(stream_id=stream_id)
    first: float | None = connection.scalar(query)
    return first


def series(
    connection: Connection, stream_id: int, span: tuple[float, float], points: int
) -> list[dict[str, Any]]:
    """Estimates summed up in at most `points` equal spans, each with its lowest so dips show.

    Windows that are out of range or frozen are only counted, as `unknown`. SimCLR top-1 is left
    out where it does not track accuracy.
    """
    at, estimate, size = windows.c.last_image_at, windows.c.estimated_accuracy, windows.c.images
    top1, tracks = windows.c.contrastive_accuracy, windows.c.top1_tracks_accuracy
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
        func.avg(top1).filter(_KNOWN, tracks).label("contrastive"),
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
