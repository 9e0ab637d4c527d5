"""When an archived image was made."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, tzinfo

from monitor.common.errors import MonitorError
from monitor.config.times import readings_of
from monitor.imaging.decoders import call_in_child
from monitor.imaging.exif import exif_time
from monitor.sources.archives.stored import Timed
from monitor.sources.item import BrokenItem, Item, UnreadableImage, printable

FIELDS = {
    **dict.fromkeys("ymdHMS", r"\d\d"),
    **{"Y": r"\d{4}", "j": r"\d{3}", "f": r"\d{1,6}", "b": "[A-Za-z]{3}", "B": "[A-Za-z]{3,9}"},
    **{"z": r"Z|[+-]\d\d:?\d\d", "s": r"\d{10}(?:\d{3}|\.\d+)?"},
}
CLOSE_SECONDS = 600
"""A time in the hour that a clock change repeats is settled by an mtime this close to it."""


class PathPattern:
    """A pattern that reads a time from a path: strftime fields, and `*` within one name."""

    def __init__(self, pattern: str) -> None:
        parts = re.findall(r"%.?|[^%]", pattern)
        self._fields = [part for part in parts if part.startswith("%")]
        codes = {field[1:] for field in self._fields}
        is_day = codes & set("Yy") and ("j" in codes or ("d" in codes and codes & set("mbB")))
        if codes - set(FIELDS) or len(codes) < len(self._fields) or not (is_day or codes == {"s"}):
            raise MonitorError(
                f"--time-from {pattern!r} is not mtime, exif, or a pattern that gives the day, "
                f"such as %Y/%m/%d/%H%M%S, with each of {' '.join(f'%{c}' for c in FIELDS)} "
                "at most once"
            )
        pieces = (
            f"({FIELDS[part[1]]})"
            if part[0] == "%"
            else "[^/]*?"
            if part == "*"
            else re.escape(part)
            for part in parts
        )
        start = r"(?<!\d)" if pattern.startswith("%") else ""
        self._expression = re.compile(f"(?={start}{''.join(pieces)})")

    def find(self, path: str) -> datetime | float | None:
        """Returns the last match in the path, so that a file's name wins over its folder's."""
        for values in reversed([each.groups() for each in self._expression.finditer(path)]):
            if self._fields == ["%s"]:
                return float(values[0]) / (1000 if values[0].isdecimal() and values[0][10:] else 1)
            with suppress(ValueError):
                return datetime.strptime(" ".join(values), " ".join(self._fields))  # noqa: DTZ007
        return None


class Dating:
    """Gives each archived image its time, from its mtime, its EXIF data or its path."""

    def __init__(
        self,
        ways: Sequence[str] = ("mtime",),
        zone: tzinfo | None = None,
        since: float = -math.inf,
        until: float = math.inf,
    ) -> None:
        """The first of `ways` that gives a time is used."""
        self._ways = [way if "%" in way else way.lower() for way in ways]
        self._patterns = {
            way: PathPattern(way) for way in self._ways if way not in ("mtime", "exif")
        }
        self.zone, self.since, self.until = zone, since, until
        self.reads_images = "exif" in self._ways

    def time_of(self, item: Item) -> float | None:
        """Returns when the image was made, or None if that is outside the range."""
        readings = self._readings(item)
        if not any(self.since <= each < self.until for each in readings):
            return None
        if len(readings) > 1:
            readings = tuple(each for each in readings if abs(each - item.made_at) < CLOSE_SECONDS)
        if len(readings) != 1:
            raise MonitorError(
                f"the time of {printable(item.key)} is at a clock change in {self.zone}, so it "
                "could be either of two; run that night by itself, with an offset for --timezone"
            )
        return readings[0] if self.since <= readings[0] < self.until else None

    def _readings(self, item: Item) -> tuple[float, ...]:
        for way in self._ways:
            found = self._find(way, item)
            if found is None:
                continue
            readings = readings_of(found, self.zone) if isinstance(found, datetime) else (found,)
            if not readings:
                raise MonitorError(
                    f"the time of {printable(item.key)} has no zone; say which with --timezone"
                )
            offset = item.offset if isinstance(item, Timed) and way != "mtime" else 0
            return tuple(each + offset for each in readings)
        raise MonitorError(
            f"{printable(item.key)} has no time by {' or '.join(self._ways)}; add another "
            "--time-from (mtime, exif or a pattern) to fall back on"
        )

    def _find(self, way: str, item: Item) -> datetime | float | None:
        modified = None if math.isnan(item.made_at) else max(item.made_at, 0)
        if way == "mtime":
            return modified
        if way != "exif":
            found = self._patterns[way].find(item.key)
            return modified if found is None and isinstance(item, BrokenItem) else found
        if isinstance(item, Timed):
            return item.recorded_at
        try:
            return call_in_child(exif_time, item.read())
        except UnreadableImage:
            # It must still be counted, and one bad file must not stop the run.
            return modified or 0
