"""Images that were accepted over HTTP, kept until their window is stored."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, bindparam, delete, func, insert, select

from storage.ledger import key_hash, look_up
from storage.records import Spooled, Stream
from storage.tables import spool


def add(connection: Connection, stream: Stream, images: Mapping[str, Spooled]) -> list[Spooled]:
    """Takes images by identity. Returns those that were neither spooled nor consumed before."""
    consumed = look_up(connection, stream, list(images))
    new = {key_hash(name): image for name, image in images.items() if name not in consumed}
    waiting = select(spool.c.key_hash).filter_by(stream_id=stream.id)
    for digest in connection.scalars(waiting.where(spool.c.key_hash.in_(new))).all():
        del new[digest]
    rows = [
        {"stream_id": stream.id, "key_hash": digest, "size": len(image.data), **image._asdict()}
        for digest, image in new.items()
    ]
    if rows:
        connection.execute(insert(spool), rows)
    return list(new.values())


def totals(connection: Connection, stream: Stream, row: int) -> tuple[int, int]:
    """The images after this row, and their bytes."""
    query = select(func.count(spool.c.id), func.coalesce(func.sum(spool.c.size), 0))
    query = query.where(spool.c.stream_id == stream.id, spool.c.id > row)
    images, size = connection.execute(query).one()
    return images, int(size)


def following(
    connection: Connection, stream: Stream, row: int, most: int, most_bytes: int
) -> dict[int, Spooled]:
    """By row, oldest first. The last one may go over `most_bytes`."""
    later = (spool.c.stream_id == stream.id) & (spool.c.id > row)
    sizes = select(spool.c.id, spool.c.size).where(later).order_by(spool.c.id).limit(most)
    last = row
    for number, size in connection.execute(sizes).all():
        if most_bytes > 0:
            last, most_bytes = number, most_bytes - size
    query = select(spool.c.id, *(spool.c[name] for name in Spooled._fields))
    rows = connection.execute(query.where(later, spool.c.id <= last).order_by(spool.c.id))
    return {number: Spooled(*image) for number, *image in rows}


def remove(connection: Connection, rows: Sequence[int]) -> None:
    statement = delete(spool).where(spool.c.id == bindparam("row"))
    connection.execute(statement, [{"row": row} for row in rows])
