"""Stores and reads streams, their windows and the windows' images."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import fields

from sqlalchemy import Connection, insert, select, update

from storage.batching import execute_batched
from storage.browsing import add_thumbnails, latest
from storage.records import ImageResult, Stream, Thumbnail, WindowResult
from storage.tables import images, streams, windows

_RESULTS = select(*(windows.c[column.name] for column in fields(WindowResult)))
_NEW_WINDOW = insert(windows).returning(windows.c.id)
_NEW_IMAGES = insert(images)


def ensure_stream(
    connection: Connection, model: str, stream: str, backfill_bundle: str = ""
) -> Stream:
    names = {"model": model, "stream": stream, "backfill_bundle": backfill_bundle}
    row = connection.execute(select(streams).filter_by(**names)).first()
    if row is None:
        new = insert(streams).values(**names, windows=0, scored=0, unreadable=0)
        row = connection.execute(new.returning(streams)).one()
    return Stream(*row)


def find_stream(connection: Connection, stream_id: int) -> Stream | None:
    row = connection.execute(select(streams).filter_by(id=stream_id)).first()
    return Stream(**row._asdict()) if row else None


def list_streams(connection: Connection) -> list[Stream]:
    order = (streams.c.model, streams.c.stream, streams.c.backfill_bundle)
    return [Stream(*row) for row in connection.execute(select(streams).order_by(*order))]


def add_window(
    connection: Connection,
    stream: Stream,
    result: WindowResult,
    rows: Sequence[ImageResult],
    thumbnails: Sequence[Thumbnail] = (),
) -> Stream:
    """Stores a window with its images and thumbnails. Returns the stream with its new totals."""
    window_id = connection.execute(
        _NEW_WINDOW, {"stream_id": stream.id, **vars(result)}
    ).scalar_one()
    placed = [(window_id, position, *row) for position, row in enumerate(rows)]
    execute_batched(connection, _NEW_IMAGES, placed)
    add_thumbnails(connection, window_id, thumbnails)
    return add_to_totals(
        connection, stream, windows=1, scored=result.images, unreadable=result.unreadable
    )


def add_to_totals(connection: Connection, stream: Stream, **counts: int) -> Stream:
    sums = {name: streams.c[name] + count for name, count in counts.items()}
    totals = update(streams).filter_by(id=stream.id).values(sums)
    return Stream(**connection.execute(totals.returning(streams)).one()._asdict())


def latest_window(
    connection: Connection, stream: Stream, *, with_estimate: bool = False
) -> WindowResult | None:
    stored = latest(connection, stream, with_estimate=with_estimate)
    return stored.result if stored else None


def all_windows(
    connection: Connection, stream: Stream, since: float = -math.inf, until: float = math.inf
) -> Iterator[WindowResult]:
    """Yields a history's windows in the order of their images' time."""
    query = _RESULTS.where(windows.c.stream_id == stream.id)
    query = query.where(windows.c.last_image_at >= since, windows.c.first_image_at < until)
    query = query.order_by(windows.c.last_image_at, windows.c.id)
    for row in connection.execute(query.execution_options(yield_per=1000)):
        yield WindowResult(**row._asdict())
