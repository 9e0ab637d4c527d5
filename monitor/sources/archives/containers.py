"""From a file of any kind to the images that it holds."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import tzinfo

from monitor.common.errors import require_extra
from monitor.sources.archives import tar, zip
from monitor.sources.archives.limits import MAX_NAME_LENGTH, over_limit
from monitor.sources.archives.stored import Place, StoredItem
from monitor.sources.files import FileItem, is_ignored, is_image_name
from monitor.sources.item import BrokenItem, Item, UnreadableImage

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts"),
    *(".mpg", ".mpeg", ".flv", ".wmv", ".ogv", ".3gp"),
)
CONTAINER_SUFFIXES = (*VIDEO_SUFFIXES, *tar.SUFFIXES, *zip.SUFFIXES)


def is_video_name(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES)


def is_container_name(name: str) -> bool:
    return name.lower().endswith(CONTAINER_SUFFIXES)


@dataclass(frozen=True)
class Opener:
    """Lists the images in a file: the file itself, an archive's members, or a video's frames."""

    fps: float
    zone: tzinfo | None = None
    """The zone of a zip's times, which name none. None means this machine's."""

    def images_in(self, file: FileItem | StoredItem) -> Iterator[Item]:
        """Yields a file's images. A damaged file yields what it can, and then a `BrokenItem`."""
        if not is_container_name(file.key):
            yield file
            return
        if isinstance(file, FileItem):
            file = StoredItem(
                file.key, file.made_at, stamp=file.stamp, size=file.size, place=Place(file.path)
            )
        try:
            yield from self._frames(file) if is_video_name(file.key) else self._members(file)
        except UnreadableImage as error:
            yield BrokenItem(file.key, file.made_at, stamp=file.stamp, reason=str(error))

    def _frames(self, video: StoredItem) -> Iterator[Item]:
        require_extra("video", "av", needed_by=video.key)

        from monitor.sources.archives.frames import frames

        return frames(video, self.fps)

    def _members(self, archive: StoredItem) -> Iterator[Item]:
        zipped = archive.key.lower().endswith(zip.SUFFIXES)
        nested = 0
        for member in zip.members(archive, self.zone) if zipped else tar.members(archive):
            if len(member.key) > MAX_NAME_LENGTH:
                raise over_limit(f"{MAX_NAME_LENGTH:,} characters in a name")
            # Names are only ever keys: nothing is written under them.
            parts = [part for part in member.key.split("/") if part not in ("", ".")]
            if any(is_ignored(part) and part != ".." for part in parts):
                continue
            nested += is_container_name(member.key)
            if is_image_name(member.key):
                member.key = "/".join([archive.key, *parts])
                yield member
        if nested:
            log.warning("%r holds %d videos or archives, which are not read", archive.key, nested)
