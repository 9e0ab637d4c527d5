"""The files in a tar archive, each read from where it lies."""

import lzma
import os
import shutil
import tarfile
import tempfile
import threading
import zlib
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from gzip import BadGzipFile
from typing import IO, Self

from monitor.errors import MonitorError
from monitor.sources.item import UnreadableImage
from monitor.sources.stored import Place, StoredItem

SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
DAMAGE = (tarfile.TarError, EOFError, zlib.error, BadGzipFile, lzma.LZMAError)
MAX_COPIES = 128

_copies: OrderedDict[tuple[Place, int], IO[bytes]] = OrderedDict()
_copying = threading.Lock()


@dataclass(slots=True)
class TarMember(StoredItem):
    offset: int = 0
    compressed: bool = False

    def read(self) -> bytes:
        self.check_size()
        if not self.compressed:
            return self.place.read(self.offset, self.offset + self.size) if self.size else b""
        with _copying:
            return os.pread(_plain_copy(self.place, self.stamp).fileno(), self.size, self.offset)


class _Header(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        # tarfile takes a bad header for the end, and would leave out the rest in silence.
        try:
            return super().fromtarfile(archive)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError) as error:  # type: ignore[attr-defined]
            raise tarfile.ReadError(str(error)) from error


def members(archive: StoredItem) -> Iterator[TarMember]:
    """Keys are the names within the archive. Raises `UnreadableImage` where it is damaged."""
    with _opened(archive.place) as (tar, compressed):
        while header := tar.next():
            # tarfile would keep every header, for look-ups by name.
            tar.members.clear()  # type: ignore[attr-defined]
            if header.isreg():
                yield TarMember(
                    header.name,
                    header.mtime,
                    stamp=archive.stamp,
                    size=header.size,
                    place=archive.place,
                    offset=header.offset_data,
                    compressed=compressed,
                )


@contextmanager
def _opened(place: Place) -> Iterator[tuple[tarfile.TarFile, bool]]:
    with place.open() as file:
        try:
            # Past the end marker, there may be another archive that was joined on with `cat`.
            with tarfile.open(fileobj=file, tarinfo=_Header, ignore_zeros=True) as tar:
                yield tar, tar.fileobj is not file
        except DAMAGE as error:
            reason = str(error).partition(":\n")[0]
            raise UnreadableImage(f"the archive is damaged or cut short: {reason}") from error


def _plain_copy(place: Place, stamp: int) -> IO[bytes]:
    """A compressed stream cannot be read in time order, so it goes to a file that has no name."""
    if (place, stamp) not in _copies:
        free = shutil.disk_usage(tempfile.gettempdir()).free
        while len(_copies) >= MAX_COPIES or sum(each.tell() for each in _copies.values()) > free:
            oldest = _copies.popitem(last=False)[1]
            free += oldest.tell()
            oldest.close()
        _copies[place, stamp] = _decompressed(place)
    _copies.move_to_end((place, stamp))
    return _copies[place, stamp]


def _decompressed(place: Place) -> IO[bytes]:
    copy = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  # It outlives this call.
    with _opened(place) as (tar, _), suppress(*DAMAGE):
        tar.fileobj.seek(0)
        # `read1` gives up all that lies before any damage, as the listing did.
        while block := tar.fileobj.read1(2**20):  # type: ignore[attr-defined]
            try:
                copy.write(block)
            except OSError as error:
                raise MonitorError(
                    f"no room in {tempfile.gettempdir()} to decompress {place.path}; set TMPDIR"
                ) from error
    return copy
