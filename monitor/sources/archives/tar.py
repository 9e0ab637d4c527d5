"""The files in a tar archive, each read from where it lies."""

import lzma
import os
import shutil
import tarfile
import tempfile
import threading
import zlib
from bz2 import BZ2File
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from gzip import BadGzipFile, GzipFile
from typing import IO, Self, cast

from monitor.common.errors import MonitorError
from monitor.sources.archives.limits import check_expansion, over_limit
from monitor.sources.archives.stored import Place, StoredItem
from monitor.sources.files import is_image_name
from monitor.sources.item import MAX_IMAGE_BYTES, UnreadableImage

SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
DAMAGE = (tarfile.TarError, EOFError, zlib.error, BadGzipFile, lzma.LZMAError, RecursionError)
MAX_COPIES, MAX_MEMBERS = 128, 20_000_000
MAX_GAP_BYTES = 16 * 2**20
"""The limit on headers and padding before a member, since tarfile reads them into memory."""
EXTENDED_HEADERS = (
    *(tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK),
    *(tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE),
)

_copies: OrderedDict[tuple[Place, int], IO[bytes]] = OrderedDict()
_copying = threading.Lock()


@dataclass(slots=True)
class TarMember(StoredItem):
    """A file inside a tar archive."""

    offset: int = 0
    unpacked_from: int = 0
    """The archive's size, if it is compressed."""
    link: bool = False

    def read(self) -> bytes:
        if self.link:
            raise UnreadableImage("it is a link; pack with tar --dereference --hard-dereference")
        self.check_size()
        if not self.unpacked_from:
            return self.place.read(self.offset, self.offset + self.size) if self.size else b""
        with _copying:
            copy = _plain_copy(self.place, self.stamp, self.unpacked_from)
            return os.pread(copy.fileno(), self.size, self.offset)


class _Tar(tarfile.TarFile):
    gap_start = 0

    @property
    def compressed(self) -> bool:
        return isinstance(self.fileobj, GzipFile | BZ2File | lzma.LZMAFile)

    def check_gap(self, more: int = 0) -> None:
        if self.fileobj.tell() + more - self.gap_start > MAX_GAP_BYTES:
            raise over_limit(f"{MAX_GAP_BYTES:,} bytes of headers or padding before a member")

    def files(self, size: int) -> Iterator[tarfile.TarInfo]:
        """Yields headers, each checked against the limits. `size` is the archive's own."""
        for count, header in enumerate(iter(self.next, None), 1):
            # tarfile would keep every header, for look-ups by name.
            self.members.clear()  # type: ignore[attr-defined]
            self.gap_start = self.offset
            if header.size < 0:
                # Followed, it would lead back to the same header for ever.
                raise tarfile.ReadError("a member has a negative size")
            if count > MAX_MEMBERS:
                raise over_limit(f"{MAX_MEMBERS:,} members")
            if self.compressed:
                check_expansion(size, self.offset)
            if header.isreg() or header.islnk() or header.issym():
                yield header


class _Header(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        cast(_Tar, archive).check_gap()
        # tarfile takes a bad header for the end, and would leave out the rest in silence.
        try:
            return super().fromtarfile(archive)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError) as error:  # type: ignore[attr-defined]
            raise tarfile.ReadError(str(error)) from error

    def _proc_member(self, archive: _Tar) -> Self:
        """tarfile's hook for subclasses, between a header and what follows it."""
        if self.type in EXTENDED_HEADERS:
            archive.check_gap(self.size if self.size >= 0 else MAX_GAP_BYTES)
        return super()._proc_member(archive)  # type: ignore[misc, no-any-return]


def members(archive: StoredItem) -> Iterator[TarMember]:
    """Yields the members, keyed by name. Raises `UnreadableImage` on reaching damage."""
    with _opened(archive.place) as tar:
        for header in tar.files(archive.size):
            yield TarMember(
                header.name,
                header.mtime,
                stamp=archive.stamp,
                size=header.size,
                place=archive.place,
                offset=header.offset_data,
                unpacked_from=archive.size if tar.compressed else 0,
                link=not header.isreg(),
            )


@contextmanager
def _opened(place: Place) -> Iterator[_Tar]:
    with place.open() as file:
        try:
            # Past the end marker, there may be another archive that was joined on with `cat`.
            with _Tar.open(fileobj=file, tarinfo=_Header, ignore_zeros=True) as tar:
                yield tar
        except DAMAGE as error:
            reason = str(error).partition(":\n")[0]
            raise UnreadableImage(f"the archive is damaged or cut short: {reason}") from error


def _plain_copy(place: Place, stamp: int, size: int) -> IO[bytes]:
    """Returns an uncompressed temporary copy, whose members can be read in any order."""
    if (place, stamp) not in _copies:
        free = shutil.disk_usage(tempfile.gettempdir()).free
        while len(_copies) >= MAX_COPIES or sum(each.tell() for each in _copies.values()) > free:
            oldest = _copies.popitem(last=False)[1]
            free += oldest.tell()
            oldest.close()
        _copies[place, stamp] = _decompressed(place, size)
    _copies.move_to_end((place, stamp))
    return _copies[place, stamp]


def _decompressed(place: Place, size: int) -> IO[bytes]:
    """Copies the readable images to a sparse file, each at its offset in the archive."""
    copy = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  # It outlives this call.
    with _opened(place) as tar, suppress(*DAMAGE, UnreadableImage):
        for header in tar.files(size):
            readable = header.isreg() and header.size <= MAX_IMAGE_BYTES and not header.issparse()
            if readable and is_image_name(header.name):
                copy.seek(header.offset_data)
                end = header.offset_data + header.size
                # `read1` gives up all that lies before any damage, as the listing did.
                while block := tar.fileobj.read1(min(end - copy.tell(), 2**20)):  # type: ignore[attr-defined]
                    _write(copy, block, place)
    return copy


def _write(copy: IO[bytes], block: bytes, place: Place) -> None:
    try:
        while block:
            block = block[copy.write(block) :]
    except OSError as error:
        copy.close()
        raise MonitorError(
            f"no room in {tempfile.gettempdir()} to decompress {place.path}; set TMPDIR"
        ) from error
