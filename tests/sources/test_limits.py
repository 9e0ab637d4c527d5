"""Past a limit, the refusal is clear and takes little memory. docs/inputs.md lists the limits."""

import bz2
import gzip
import io
import json
import re
import resource
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib
from fractions import Fraction
from itertools import repeat
from pathlib import Path

import av
import pytest
from PIL import Image

from monitor.common.errors import MonitorError
from monitor.datasets.text_files import read_text
from monitor.sources.archives import tar
from monitor.sources.archives.containers import Opener
from monitor.sources.files import file_item
from tests import helpers
from tests.helpers import ROOT, encoded, refusal

MIB = 2**20
# The caps begin once the libraries are loaded, since what those map depends on the machine.
READ_UNDER_CAPS = """
import json, re, resource, sys
import av
from monitor.imaging.decode import decode
from monitor.imaging.preprocessing import Preprocessing
from monitor.sources.archives.containers import Opener
from monitor.sources.files import file_item
from monitor.sources.item import UnreadableImage

def outcome(item):
    try:
        return decode(item.read(), Preprocessing(size=16)) and "read"
    except UnreadableImage as error:
        return str(error)

mapped = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1])
resource.setrlimit(resource.RLIMIT_DATA, (mapped + 400 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_FSIZE, (2**20,) * 2)
for path in sys.argv[1:]:
    print(json.dumps(list(map(outcome, Opener(1).images_in(file_item(path, path))))), flush=True)
"""
SMALL = encoded(Image.new("L", (8, 8)))


def png_that_claims(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return SMALL[:12] + header + struct.pack(">I", zlib.crc32(header)) + SMALL[33:]


def member(name, size, kind=tarfile.REGTYPE):
    header = tarfile.TarInfo(name)
    header.size, header.type = size, kind
    return header.tobuf(tarfile.GNU_FORMAT)


def tar_gz(*pieces):
    """A good image, and then these. A number stands for that many MiB of zeros."""
    zeros = gzip.compress(bytes(MIB))
    good = member("good.png", len(SMALL)) + SMALL.ljust(512, b"\0")
    return b"".join(
        zeros * each if isinstance(each, int) else gzip.compress(each) for each in (good, *pieces)
    )


def zip_of(*entries):
    """Each entry is a method, the packed bytes, and the size that it claims."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for number, (method, packed, size) in enumerate(entries):
            archive.writestr(f"{number}.png", packed)
            archive.filelist[-1].compress_type, archive.filelist[-1].file_size = method, size
    return buffer.getvalue()


def bzip2_of_zeros(blocks):
    """Each block holds 40 MB. Its bits are repeated here, since compressing takes seconds."""
    bits = "".join(f"{byte:08b}" for byte in bz2.compress(bytes(40_000_000))[4:])
    body = bits[: bits.rindex(f"{0x177245385090:048b}")] * blocks
    return b"BZh9" + bytes(int(body[at : at + 8], 2) for at in range(0, len(body), 8))


def write_zip_directory(path, entries, entry):
    """Its end record owns up to one entry."""
    with path.open("wb") as file:
        for _ in range(entries // 10_000):
            file.write(entry * 10_000) if any(entry) else file.seek(len(entry) * 10_000, 1)
        file.write(struct.pack("<4s4H2LH", b"PK\5\6", 0, 0, 1, 1, file.tell(), 0, 0))


def write_video_of_sides(path, sides):
    with av.open(path, "w") as container:
        stream = container.add_stream("png", 1)
        stream.width, stream.height, stream.pix_fmt = sides[0], sides[0], "monob"
        for second, side in enumerate(sides):
            packet = av.Packet(encoded(Image.new("1", (side, side))))
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1), True
            packet.pts = packet.dts = second
            container.mux(packet)


def test_what_is_over_a_limit_is_refused_within_400_mib_of_memory_and_1_mib_of_disk(tmp_path):
    deflated = zlib.compress(bytes(MIB), wbits=-15)
    cases = {
        "pixels.png": (png_that_claims(14_000), ["120,000,000 pixels"]),
        "large.png": (None, ["over the limit of 536,870,912"]),
        "frames.mov": (None, ["67,108,864 pixels"]),
        "growing.mov": (None, ["read", "67,108,864 pixels"]),
        "member.tar.gz": (tar_gz(member("a.png", 600 * MIB), 600), ["read", "536,870,912"]),
        "bomb.tar.gz": (tar_gz(member("a.bin", 4096 * MIB), 4096), ["read", "200 times"]),
        "padding.tar.gz": (tar_gz(4096), ["read", "headers or padding"]),
        "header.tar.gz": (
            tar_gz(member("a", 900 * MIB, tarfile.XHDTYPE), 900),
            ["read", "headers or padding"],
        ),
        "name.tar.gz": (tar_gz(member("a" * 5000 + ".png", 0)), ["read", "4,096 characters"]),
        "backwards.tar.gz": (tar_gz(member("a.png", -512)), ["read", "damaged"]),
        "member.zip": (zip_of((zipfile.ZIP_DEFLATED, deflated, 600 * MIB)), ["536,870,912"]),
        "bomb.zip": (zip_of(*[(zipfile.ZIP_DEFLATED, deflated, MIB)] * 1100), ["200 times"]),
        "lying.zip": (zip_of((zipfile.ZIP_BZIP2, bzip2_of_zeros(50), 100)), ["cannot be unzipped"]),
        "members.zip": (None, ["5,000,000 members"]),
        "directory.zip": (None, ["bytes of names"]),
    }
    for name, (content, _) in cases.items():
        (tmp_path / name).write_bytes(content or b"")
    with (tmp_path / "large.png").open("wb") as sparse:
        sparse.truncate(4096 * MIB)
    write_video_of_sides(tmp_path / "frames.mov", [9000])
    write_video_of_sides(tmp_path / "growing.mov", [16, 9000])
    write_zip_directory(tmp_path / "members.zip", 5_010_000, b"PK\1\2".ljust(46, b"\0"))
    write_zip_directory(tmp_path / "directory.zip", 50_000_000, bytes(46))

    command = [sys.executable, "-c", READ_UNDER_CAPS, *(tmp_path / name for name in cases)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    for name in cases:
        (tmp_path / name).unlink()
    assert done.returncode == 0, done.stdout + done.stderr
    for (name, (_, expected)), line in zip(cases.items(), done.stdout.splitlines(), strict=True):
        for wanted, outcome in zip(expected, json.loads(line), strict=True):
            assert wanted in outcome if wanted != "read" else outcome == "read", name


def test_a_tar_is_read_up_to_its_limit_of_members(tmp_path, monkeypatch):
    monkeypatch.setattr(tar, "MAX_MEMBERS", 2)
    (path := tmp_path / "a.tgz").write_bytes(tar_gz(member("a.png", 0), member("b.png", 0)))
    good, second, rest = Opener(1).images_in(file_item(str(path), "a.tgz"))
    assert (good.read(), second.key) == (SMALL, "a.tgz/a.png")
    assert "limit of 2 members" in rest.reason


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_the_rarer_kinds_of_zip_are_still_read(tmp_path, method):
    data = encoded(Image.effect_noise((200, 200), 50), "BMP")
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w", method) as archive:
        archive.writestr("a.bmp", data)
    assert [item.read() for item in Opener(1).images_in(file_item(str(path), "a.zip"))] == [data]


def test_a_table_that_is_too_large_is_refused_unread(tmp_path):
    with (tmp_path / "labels.csv").open("wb") as sparse:
        sparse.truncate(300 * MIB)
    with pytest.raises(MonitorError, match="limit of 268,435,456 bytes"):
        read_text(tmp_path / "labels.csv")


def streams(count):
    return (f"streams.s{number}.http = true" for number in range(count))


def test_too_many_streams_are_refused_before_anything_is_loaded(configure, tmp_path):
    configure(*streams(1001))
    assert "1,001 streams are over the limit of 1,000" in refusal("run", cwd=tmp_path)


def test_a_daemon_has_files_for_its_streams_and_no_memory_for_a_request_over_the_limit(
    configure, start_daemon, monkeypatch
):
    configure(*streams(30))
    # As the usual 1,024 is to 1,000 streams.
    few_files = ["sh", "-c", 'ulimit -S -n 30 && exec "$@"', "sh", *helpers.MONITOR]
    monkeypatch.setattr(helpers, "MONITOR", few_files)
    daemon, path = start_daemon(), "/api/v1/streams/s29/images"
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    cap = 1024 * int(re.search(r"VmData:\s*(\d+)", status)[1]) + 900 * MIB
    resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (cap, cap))
    reply = daemon.post(path, content=repeat(bytes(MIB), 1024))
    assert (reply.status_code, "134,217,728" in reply.json()["error"]) == (413, True)
    reply = daemon.post(path, files=[("image", (f"{at}.png", b"x")) for at in range(1001)])
    assert (reply.status_code, "1000" in reply.json()["error"]) == (400, True)
    assert daemon.get("/readyz").status_code == 200
