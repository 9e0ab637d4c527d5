"""Stores the spool: images that were accepted over HTTP, kept until their window is stored."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from sqlalchemy import Connection, bindparam, delete, func, insert, select

from storage.batching import ROWS_PER_STATEMENT, execute_batched
from storage.ledger import key_hash, look_up, rows_by_hash
from storage.records import Spooled, Stream
from storage.tables import spool

SMALL_BYTES = 4096
_NEW_IMAGES = insert(spool)


def add(connection: Connection, stream: Stream, images: Mapping[str, Spooled]) -> list[Spooled]:
    """Spools images, given by unique name. Returns those not spooled or consumed before."""
    consumed = look_up(connection, stream, list(images))
    new = {key_hash(name): image for name, image in images.items() if name not in consumed}
    for (digest,) in rows_by_hash(connection, spool, (), stream, list(new)):
        del new[digest]
    rows = [(stream.id, digest, len(image.data), *image) for digest, image in new.items()]
    # The driver keeps a copy of a statement's values, which must not be many large images.
    large = any(len(image.data) > SMALL_BYTES for image in new.values())
    execute_batched(connection, _NEW_IMAGES, rows, 1 if large else ROWS_PER_STATEMENT)
    return list(new.values())


def totals(connection: Connection, stream: Stream, row: int) -> tuple[int, int]:
    """The number of images after this row, and their size in bytes."""
    query = select(func.count(spool.c.id), func.coalesce(func.sum(spool.c.size), 0))
    query = query.where(spool.c.stream_id == stream.id, spool.c.id > row)
    images, size = connection.execute(query).one()
    return images, int(size)


def following(
    connection: Connection, stream: Stream, row: int, most: int, most_bytes: int
) -> dict[int, Spooled]:
    """The images after this row, by row and oldest first. The last may go over `most_bytes`."""
    later = (spool.c.stream_id == stream.id) & (spool.c.id > row)
    sizes = select(spool.c.id, spool.c.size).where(later).order_by(spool.c.id).limit(most)
    last = row
    for number, size in connection.execute(sizes).all():
        if most_bytes > 0:
            last, most_bytes = number, most_bytes - size
    query = select(spool.c.id, *(spool.c[name] for name in Spooled._fields))
    rows = connection.execute(query.where(later, spool.c.id <= last).order_by(spool.c.id))
    return {number: Spooled(*image) for number, *image in rows.all()}


def remove(connection: Connection, rows: Sequence[int]) -> None:
    """Deletes these rows by ranges, since a window's rows are mostly consecutive."""
    runs = []
    for _, run in groupby(enumerate(sorted(rows)), lambda each: each[1] - each[0]):
        numbers = [row for _, row in run]
        runs.append({"first": numbers[0], "last": numbers[-1]})
    within = spool.c.id.between(bindparam("first"), bindparam("last"))
    connection.execute(delete(spool).where(within), runs)
