"""The images of a window that the model most likely got wrong."""

from monitor.imaging.thumbnails import for_browsers
from monitor.windows.scorer import Scored
from monitor.windows.window import Window
from storage.records import Thumbnail


def likely_wrong(window: Window, scored: Scored, most: int) -> list[Thumbnail]:
    rows = scored.images[: len(window.scored)]
    chances = [
        (row.confidence or 0) if row.probability_correct is None else row.probability_correct
        for row in rows
    ]
    # Keyed by the thumbnail's bytes, so that a repeated frame is shown once.
    chosen: dict[bytes, int] = {}
    for position in sorted(range(len(rows)), key=chances.__getitem__):
        if len(chosen) < most and (picture := window.scored[position].reading.thumbnail):
            chosen.setdefault(picture, position)
    return [
        Thumbnail(at, rows[at].key, rows[at].predicted or "", chances[at], for_browsers(picture))
        for picture, at in chosen.items()
    ]
