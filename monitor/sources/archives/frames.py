"""Video frames as images. A frame of a file is a reference, and is decoded when it is read."""

import os
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from monitor.sources.archives.stored import Place, StoredItem, Timed
from monitor.sources.archives.video_decoders import read_frame, read_timeline
from monitor.sources.archives.video_decoding import slot
from monitor.sources.item import UnreadableImage

AHEAD_FRAMES, AHEAD_BYTES = 16, 4 * 2**20
"""A call to a decoder takes longer than a small frame does, so it reads ahead, up to this far."""


@dataclass(slots=True)
class Frame(Timed):
    """One frame of a video file."""

    tick: int = 0
    """Its timestamp, in the video's own units."""
    following: tuple[int, ...] = ()
    """The ticks of the next frames to score, which are worth reading along with it."""

    def read(self) -> bytes:
        return read_frame((self.place, self.stamp), self.offset, self.tick, self.following)


def frames(video: StoredItem, fps: float) -> Iterator[Frame]:
    """Lists the frames to score, without decoding them. Raises `UnreadableImage`.

    The file's modification time is taken as the time of its last frame.
    """
    # A decoder keeps the working folder that it was started in.
    place = video.place if video.remote else Place(os.path.join(os.getcwd(), video.place.path))
    ticks, unit, size, began, damage = read_timeline(place)
    first_in_slot: dict[int, int] = {}
    for index, tick in enumerate(ticks):
        first_in_slot.setdefault(slot(float((tick - ticks[0]) * unit), fps), index)
    chosen = list(first_in_slot.values())
    for after, index in enumerate(chosen, 1):
        tick = ticks[index]
        offset = float((tick - ticks[0]) * unit)
        end = min(bisect_right(chosen, index + AHEAD_FRAMES), after + AHEAD_BYTES // max(size, 1))
        yield Frame(
            f"{video.key}#t={offset:.3f}",
            video.made_at - float((ticks[-1] - tick) * unit),
            stamp=video.stamp,
            size=size,
            place=place,
            tick=tick,
            following=tuple(ticks[each] for each in chosen[after:end]),
            offset=offset,
            recorded_at=began,
        )
    if damage or not ticks:
        raise UnreadableImage(damage or "the video has no frames")
