"""Finds the images behind one cell of a window's confusion matrix."""

from typing import NamedTuple

from sqlalchemy import Connection, and_, exists, func, select

from storage.tables import images, thumbnails


class Cell(NamedTuple):
    """One pair of a true and a predicted class, in one window."""

    window_id: int
    true: str
    predicted: str


class CellImage(NamedTuple):
    """An image that may belong to a cell. Its fields are those of a `Thumbnail`."""

    position: int
    key: str
    predicted: str
    chance: float
    data: bytes | None
    """None unless its picture is kept."""
    other_class: str | None
    other_probability: float | None


class CellPage(NamedTuple):
    """Some of a cell's images, with how many it has in all."""

    images: list[CellImage]
    total: int
    pruned: bool
    """Whether the images' rows are gone, which leaves only those that have a thumbnail."""


def page_of(connection: Connection, cell: Cell, offset: int, most: int) -> CellPage:
    """The images likeliest to be of the cell's true class come first.

    Off the diagonal, an image is only in the cell of its likeliest other class.
    """
    # Every scored image has a row until its whole window's are pruned.
    pruned = not connection.scalar(select(exists().where(images.c.window_id == cell.window_id)))
    rows = (thumbnails if pruned else images).c
    right = rows.chance if pruned else rows.probability_correct
    chosen = [rows.window_id == cell.window_id, rows.predicted == cell.predicted]
    chance = right
    if cell.true != cell.predicted:
        chosen.append(rows.other_class == cell.true)
        chance = rows.other_probability
    other = (rows.other_class, rows.other_probability)
    query = select(rows.position, rows.key, rows.predicted, right, thumbnails.c.data, *other)
    if not pruned:
        same = (thumbnails.c[name] == rows[name] for name in ("window_id", "position"))
        query = query.outerjoin_from(images, thumbnails, and_(*same))
    query = query.where(*chosen).order_by(chance.desc(), rows.position).offset(offset).limit(most)
    total = connection.execute(select(func.count()).where(*chosen)).scalar_one()
    return CellPage([CellImage(*row) for row in connection.execute(query)], total, pruned)
