"""A video file, or a folder that video files land in."""

import os
import time
from collections import deque
from pathlib import Path

from monitor.sources.archives.containers import Opener, is_video_name
from monitor.sources.archives.stored import StoredItem
from monitor.sources.files import file_item, walk_files
from monitor.sources.item import Item
from monitor.sources.live.base import KeepUnknown, Source

MAX_QUEUED = 100_000
"""Past this many frames, further videos are not listed until there is room."""


class RecordingSource(Source):
    """A source that offers the frames of each video file, once it is no longer written to."""

    def __init__(
        self,
        path: Path,
        fps: float,
        scan_every: float,
        write_grace: float,
        unknown: KeepUnknown,
    ) -> None:
        self._path, self._opener, self._unknown = path, Opener(fps), unknown
        self._scan_every, self._write_grace = scan_every, write_grace
        self._frames: deque[Item] = deque()
        self._listed: dict[str, int] = {}
        """Each video's stamp when its frames were queued."""
        self._scan_at = 0.0

    def __str__(self) -> str:
        return f"reading the video in {self._path}"

    @property
    def backlog(self) -> int:
        return len(self._frames)

    def take(self, most: int) -> list[Item]:
        return [self._frames.popleft() for _ in range(min(most, len(self._frames)))]

    def would_offer_again(self, item: Item) -> bool:
        return isinstance(item, StoredItem) and os.path.exists(item.place.path)

    def maintain(self) -> None:
        if time.monotonic() < self._scan_at:
            return
        errors: list[OSError] = []
        if self._path.is_file():
            videos = [file_item(str(self._path), self._path.name)]
        else:
            names = walk_files(str(self._path), is_video_name, errors.append)
            videos = [file_item(os.path.join(self._path, name), name) for name in names]
        if not errors:
            self._listed = {each.key: self._listed.get(each.key, 0) for each in videos}
        for video in sorted(videos, key=lambda each: (each.made_at, each.key)):
            # Most formats cannot be read until the recorder has closed them.
            finished = time.time() - video.touched_at >= self._write_grace
            room = len(self._frames) < MAX_QUEUED and not self.stopping
            if finished and room and self._listed.get(video.key) != video.stamp:
                self._frames += self._unknown(list(self._opener.images_in(video)))
                self._listed[video.key] = video.stamp
        self._scan_at = time.monotonic() + self._scan_every
        self.recovered |= bool(self.problem) and not errors
        self.report(f"cannot list {errors[0].filename}: {errors[0].strerror}" if errors else None)
