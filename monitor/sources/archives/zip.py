"""The files in a zip archive, each read from where it lies."""

import io
import lzma
import math
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo
from operator import attrgetter
from typing import IO, cast

from monitor.sources.archives.limits import check_expansion, over_limit
from monitor.sources.archives.stored import StoredItem
from monitor.sources.item import MAX_IMAGE_BYTES, UnreadableImage

SUFFIXES = (".zip",)
DAMAGE = (zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, struct.error, ValueError)
LOCAL_HEADER = struct.Struct("<26xHH")
"""It ends in the lengths of the name and of the extra fields, which come before the data."""
UNIX_TIME_FIELD, ENCRYPTED = 0x5455, 1
MAX_MEMBERS, MAX_DIRECTORY_BYTES = 5_000_000, 2**30
"""A zip's directory is held in memory."""


class _Trickle(io.BytesIO):
    """Gives out 64 bytes at a time: zipfile unpacks all it reads, and 1 KB of LZMA can be 1 GB."""

    def read(self, size: int | None = -1) -> bytes:
        return super().read(min(size or 0, 64))


class _CheckedDirectory:
    """A file that refuses an oversized zip directory, which zipfile would read in one piece."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.seek, self.tell = file, file.seek, file.tell

    def read(self, size: int = -1) -> bytes:
        if size > MAX_DIRECTORY_BYTES:
            raise over_limit(f"{MAX_DIRECTORY_BYTES:,} bytes of names")
        if (data := self._file.read(size)).count(b"PK\1\2") > MAX_MEMBERS:
            raise over_limit(f"{MAX_MEMBERS:,} members")
        return data


@dataclass(slots=True)
class ZipMember(StoredItem):
    """A file inside a zip. It carries its directory entry, so a reader parses no directory."""

    start: int = 0
    end: int = 0
    flags: int = 0
    method: int = zipfile.ZIP_STORED
    packed_size: int = 0

    def read(self) -> bytes:
        self.check_size()
        if self.flags & ENCRYPTED:
            raise UnreadableImage("it is encrypted")
        # Kept as numbers, since a ZipInfo is slow to pickle.
        entry = zipfile.ZipInfo(self.key.rpartition("/")[2])
        entry.CRC, entry.file_size = self.stamp, self.size
        entry.compress_type, entry.compress_size = self.method, self.packed_size
        raw = io.BytesIO(
            self.place.read(self.start, min(self.end, self.start + 2 * MAX_IMAGE_BYTES))
        )
        try:
            raw.seek(sum(LOCAL_HEADER.unpack(raw.read(LOCAL_HEADER.size))), io.SEEK_CUR)
            bounded = self.method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            source = raw if bounded else _Trickle(raw.read())
            return zipfile.ZipExtFile(source, "r", entry).read(self.size)
        except (*DAMAGE, OSError, NotImplementedError) as error:
            raise UnreadableImage(f"cannot be unzipped: {error}") from error


def members(archive: StoredItem, zone: tzinfo | None) -> Iterator[ZipMember]:
    """Yields the members, keyed by name. Raises `UnreadableImage` if the archive is damaged."""
    with archive.place.open() as file:
        try:
            directory = zipfile.ZipFile(cast(IO[bytes], _CheckedDirectory(file)))
            entries = sorted(directory.infolist(), key=attrgetter("header_offset"))
        except (*DAMAGE, NotImplementedError) as error:
            raise UnreadableImage(f"the archive is damaged or cut short: {error}") from error
    check_expansion(archive.size, sum(entry.file_size for entry in entries))
    end = archive.size
    for entry in reversed(entries):
        if not entry.is_dir():
            yield ZipMember(
                entry.filename.replace("\\", "/"),
                _modified(entry, zone),
                stamp=entry.CRC,
                size=entry.file_size,
                place=archive.place,
                start=entry.header_offset,
                end=end,
                flags=entry.flag_bits,
                method=entry.compress_type,
                packed_size=entry.compress_size,
            )
        end = entry.header_offset


def _modified(entry: zipfile.ZipInfo, zone: tzinfo | None) -> float:
    """Returns the time as `unzip` would: the Unix time if stored, else the DOS time in `zone`."""
    extra = entry.extra
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        if kind == UNIX_TIME_FIELD and len(extra) >= 9 and extra[4] & 1:
            return int.from_bytes(extra[5:9], "little")
        extra = extra[4 + length :]
    with suppress(ValueError):
        return datetime(*entry.date_time, tzinfo=zone).timestamp()
    return math.nan
