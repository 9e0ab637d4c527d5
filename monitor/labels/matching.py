"""Matches the names in a table of labels to the images that were scored."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping

from sqlalchemy import Connection

from monitor.common.errors import MonitorError, some
from monitor.sources.files import is_image_name
from storage import history, labels
from storage.records import Label, Stream

Parts = tuple[str, ...]
SAMPLE_ID = re.compile(r"\bw(\d{1,18})i(\d{1,9})\b", re.IGNORECASE)


def sample_id(image: Label) -> str:
    """An image's id in a sample: never ambiguous, and no spreadsheet takes it for a number."""
    return f"w{image.window_id}i{image.position}"


class ById:
    """Finds scored images by the ids that `monitor sample` printed."""

    def __init__(self, connection: Connection, text: str, streams: Mapping[int, Stream]) -> None:
        places = [(int(window), int(at)) for window, at in SAMPLE_ID.findall(text)]
        found = labels.images_at(connection, places).values()
        self.images = {sample_id(each): each for each in found if each.stream_id in streams}

    def is_name(self, cell: str) -> bool:
        return bool(SAMPLE_ID.fullmatch(cell))

    def find(self, name: str, where: str) -> list[Label]:
        return [self.images[name.lower()]] if name.lower() in self.images else []


class ByKey:
    """Finds scored images by path.

    A name matches a key when one ends in the other, so that either may be the longer path.
    """

    def __init__(self, connection: Connection, text: str, streams: Mapping[int, Stream]) -> None:
        self._streams = streams
        self._siblings: dict[str, set[str]] = defaultdict(set)
        for stream in history.list_streams(connection):
            self._siblings[stream.model].add(stream.stream)
        words = set(re.findall(r"\w+", _spelled(text)))
        self._by_key: dict[Parts, dict[labels.Place, Label]] = defaultdict(dict)
        self._by_ending: dict[Parts, dict[labels.Place, Label]] = defaultdict(dict)
        for image in labels.scored_images(connection, streams):
            parts, place = _parts(image.key), (image.window_id, image.position)
            if words.issuperset(re.findall(r"\w+", parts[-1])):
                self._by_key[parts][place] = image
                for start in range(1, len(parts)):
                    self._by_ending[parts[start:]][place] = image

    def is_name(self, cell: str) -> bool:
        base = _parts(cell)[-1:]
        return is_image_name(cell) or base in self._by_key or base in self._by_ending

    def find(self, name: str, where: str) -> list[Label]:
        """The images of this name, one from each history that scored it."""
        parts = _parts(name)
        closest_first = [
            (self._by_key.get(parts), ()),
            (self._by_ending.get(parts), ()),
            *((self._by_key.get(parts[at:]), parts[:at]) for at in range(1, len(parts))),
        ]
        found: list[Label] = []
        for images, folders in closest_first:
            settled = {image.stream_id for image in found}
            found += [
                image
                for image in (images or {}).values()
                if image.stream_id not in settled and not self._is_anothers(image, folders)
            ]
        names = {self._streams[image.stream_id].stream for image in found}
        # A subfolder's stream is named after it, and its keys leave that name out.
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

    def _is_anothers(self, image: Label, folders: Parts) -> bool:
        """Whether the folders name another stream: cam2/1.png must not label cam1's 1.png."""
        stream = self._streams[image.stream_id]
        return stream.stream not in folders and not self._siblings[stream.model].isdisjoint(folders)


def _spelled(text: str) -> str:
    # Windows writes backslashes, and macOS spells accents differently.
    return unicodedata.normalize("NFC", text).replace("\\", "/")


def _parts(path: str) -> Parts:
    return tuple(part for part in _spelled(path).split("/") if part not in ("", ".")) or ("",)
