"""The images of a window that the model most likely got wrong, from each confusion in turn."""

import math
from collections import defaultdict
from collections.abc import Sequence

from monitor.imaging.thumbnails import for_browsers
from monitor.windows.scorer import Scored
from monitor.windows.window import Window
from storage.records import ImageResult, Thumbnail


def likely_wrong(window: Window, scored: Scored, most: int) -> list[Thumbnail]:
    rows = scored.images
    # Keyed by the thumbnail's bytes, so that a repeated frame is shown once.
    pictures: dict[bytes, int] = {}
    for position, image in enumerate(window.scored):
        if picture := image.reading.thumbnail:
            pictures.setdefault(picture, position)
    turns = _turns(rows, list(pictures.values()))

    def place(picture: bytes) -> tuple[float, ...]:
        position = pictures[picture]
        return *turns.get(position, (math.inf, 0)), _chance(rows[position])

    return [
        _thumbnail(pictures[picture], rows[pictures[picture]], picture)
        for picture in sorted(pictures, key=place)[:most]
    ]


def _turns(rows: Sequence[ImageResult], positions: list[int]) -> dict[int, tuple[int, float]]:
    """Gives images their round and their place in it, where the larger confusions go first.

    A confusion has one turn for each image that it is expected to hold. So a large one cannot
    take every picture, and one that probably never happened takes none from a real one.
    """
    chances = {at: rows[at].other_probability or 0 for at in positions}
    cells = defaultdict[tuple[str | None, str | None], list[int]](list)
    for at in sorted(chances, key=chances.__getitem__, reverse=True):
        cells[rows[at].predicted, rows[at].other_class].append(at)
    turns: dict[int, tuple[int, float]] = {}
    for members in cells.values():
        expected = sum(chances[at] for at in members)
        turns |= {at: (turn, -expected) for turn, at in enumerate(members[: round(expected)])}
    return turns


def _chance(row: ImageResult) -> float:
    return (row.confidence or 0) if row.probability_correct is None else row.probability_correct


def _thumbnail(position: int, row: ImageResult, picture: bytes) -> Thumbnail:
    other = (row.other_class, row.other_probability)
    return Thumbnail(
        position, row.key, row.predicted or "", _chance(row), for_browsers(picture), *other
    )
