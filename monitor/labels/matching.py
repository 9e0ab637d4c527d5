"""From the names in a table of labels to the images that were scored."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping

from sqlalchemy import Connection

from monitor.errors import MonitorError, some
from monitor.sources.files import is_image_name
from storage import labels
from storage.records import Label, Stream

SAMPLE_ID = re.compile(r"\bw(\d{1,18})i(\d{1,9})\b", re.IGNORECASE)


def sample_id(image: Label) -> str:
    """Unlike a path it is never ambiguous, and no spreadsheet takes it for a number."""
    return f"w{image.window_id}i{image.position}"


class ById:
    def __init__(self, connection: Connection, text: str, streams: Mapping[int, Stream]) -> None:
        places = [(int(window), int(at)) for window, at in SAMPLE_ID.findall(text)]
        found = labels.images_at(connection, places).values()
        self.images = {sample_id(each): each for each in found if each.stream_id in streams}

    def is_name(self, cell: str) -> bool:
        return bool(SAMPLE_ID.fullmatch(cell))

    def find(self, name: str, where: str) -> list[Label]:
        return [self.images[name.lower()]] if name.lower() in self.images else []


class ByKey:
    """A name matches a key when one ends in the other, so that either may be the longer path."""

    def __init__(self, connection: Connection, text: str, streams: Mapping[int, Stream]) -> None:
        self._streams = streams
        words = set(re.findall(r"\w+", _spelled(text)))
        self._images: dict[str, dict[labels.Place, Label]] = defaultdict(dict)
        for image in labels.scored_images(connection, streams):
            base = _parts(image.key)[-1]
            if words.issuperset(re.findall(r"\w+", base)):
                self._images[base][image.window_id, image.position] = image

    def is_name(self, cell: str) -> bool:
        return is_image_name(cell) or _parts(cell)[-1] in self._images

    def find(self, name: str, where: str) -> list[Label]:
        """One in each history that scored it."""
        parts = _parts(name)
        candidates = self._images.get(parts[-1], {}).values()
        histories: dict[int, list[Label]] = defaultdict(list)
        for image in candidates:
            if all(map(str.__eq__, reversed(parts), reversed(_parts(image.key)))):
                histories[image.stream_id].append(image)
        found = [image for images in histories.values() for image in _closest(parts, images)]
        names = {self._streams[image.stream_id].stream for image in found}
        # A subfolder's name is the stream's, and is in none of its keys.
        named = names.intersection(parts[:-1]) or names
        found = [image for image in found if self._streams[image.stream_id].stream in named]
        if len(named) > 1:
            raise MonitorError(f"{where}: {name} is in {some(sorted(named))}; pass --stream")
        if len(found) > len({image.stream_id for image in found}):
            raise MonitorError(
                f"{where}: {name} names {len(found)} scored images; give more of its path, or "
                "use the ids from `monitor sample`"
            )
        return found


def _closest(parts: list[str], images: Iterable[Label]) -> list[Label]:
    overlaps = {image: min(len(parts), len(_parts(image.key))) for image in images}
    best = [image for image, overlap in overlaps.items() if overlap == max(overlaps.values())]
    return [image for image in best if _parts(image.key) == parts] or best


def _spelled(text: str) -> str:
    # Windows writes backslashes, and macOS spells accents differently.
    return unicodedata.normalize("NFC", text).replace("\\", "/")


def _parts(path: str) -> list[str]:
    return [part for part in _spelled(path).split("/") if part not in ("", ".")] or [""]
