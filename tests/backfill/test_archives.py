"""Backfills of tar and zip archives, and of URLs."""

import shutil
import sys
import zipfile
from datetime import UTC

import pytest

from benchmarks.servers import Server
from monitor.backfill.dating import Dating
from monitor.common.errors import MonitorError
from monitor.common.urls import redacted
from storage import tables
from tests.backfill.archives import write_tar, write_zip
from tests.driver import backfill, stored_windows
from tests.helpers import figures, free_port


def errors(database):
    with database.reading() as connection:
        return [row.error for row in connection.execute(tables.images.select()) if row.error]


@pytest.mark.parametrize(
    "write",
    [
        lambda folder, files: write_tar(folder / "a.tar", files),
        lambda folder, files: write_tar(folder / "a.TGZ", files, "w:gz"),
        lambda folder, files: write_tar(folder / "a.tar.xz", files, "w:xz"),
        lambda folder, files: write_zip(folder / "a.zip", files),
        lambda folder, files: write_zip(folder / "a.zip", files, zipfile.ZIP_STORED),
        lambda folder, files: [write_tar(folder / f"{i}.tar", files[i::3]) for i in range(3)],
    ],
    ids=["tar", "gzip", "xz", "deflated", "stored", "shards"],
)
def test_an_archive_gives_the_results_of_estimate(database, scorer, sample, incoming, write):
    write(incoming, sample.paths)
    (added,) = backfill(database, scorer, incoming, window={"size": 100})
    assert figures(stored_windows(database, added)) == sample.figures
    assert backfill(database, scorer, incoming)[0].left_out == {"done before": 200}


def test_a_tar_that_grew_adds_only_what_is_new(database, scorer, sample, tmp_path):
    archive = write_tar(tmp_path / "a.tar", sample.paths[:100])
    backfill(database, scorer, archive)
    write_tar(archive, sample.paths[90:150], "a")
    with archive.open("ab") as file:
        file.write(write_tar(tmp_path / "b.tar", sample.paths[150:]).read_bytes())
    (added,) = backfill(database, scorer, archive)
    assert figures(stored_windows(database, added)) == sample.figures


@pytest.mark.parametrize("damage", ["cut tar", "cut gzip", "header", "cut zip", "empty", "junk"])
def test_damage_is_counted_and_the_rest_comes_once_it_is_mended(
    database, scorer, sample, tmp_path, damage
):
    if damage == "cut zip":
        archive = write_zip(tmp_path / "a.zip", sample.paths)
    else:
        archive = write_tar(tmp_path / "a.tar", sample.paths, "w:gz" if "gzip" in damage else "w")
    whole, middle = archive.read_bytes(), archive.stat().st_size // 2 + 100
    broken = {"header": whole[:middle] + b"x" * 4096 + whole[middle + 4096 :], "empty": b""}
    archive.write_bytes((broken | {"junk": b"junk" * 999}).get(damage, whole[:middle]))
    (first,) = backfill(database, scorer, archive)
    assert any("the archive is damaged" in error for error in errors(database))
    assert first.scored > 50 or damage in ("cut zip", "empty", "junk")
    archive.write_bytes(whole)
    assert backfill(database, scorer, archive)[0].stream.scored == 200


def test_a_zip_member_that_fails_its_checksum_is_unreadable(database, scorer, sample, tmp_path):
    archive = write_zip(tmp_path / "a.zip", sample.paths[:2], zipfile.ZIP_STORED)
    archive.write_bytes(archive.read_bytes().replace(b"IEND", b"iend", 1))
    (added,) = backfill(database, scorer, archive)
    assert (added.scored, "CRC" in errors(database)[0]) == (1, True)


def test_a_zips_exact_time_wins_over_its_zoneless_one(database, scorer, sample, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, extra in (("a.png", b""), ("b.png", b"UT\5\0\1" + (10**9).to_bytes(4, "little"))):
            entry = zipfile.ZipInfo(name, (2020, 1, 1, 0, 0, 0))
            entry.extra = extra
            archive.writestr(entry, sample.paths[0].read_bytes())
    (added,) = backfill(database, scorer, tmp_path / "a.zip", dating=Dating(zone=UTC))
    (window,) = stored_windows(database, added)
    assert (window.first_image_at, window.last_image_at) == (10**9, 1_577_836_800)


def test_any_fsspec_url_will_do(database, scorer, sample):
    (added,) = backfill(database, scorer, f"file://{sample.folder}", window={"size": 100})
    assert figures(stored_windows(database, added)) == sample.figures


@pytest.mark.parametrize(
    "url", ["ftp://me:s3cret@host/a", "ftp://me:s3/c?r@et@host/a", "ftp://host/a?signature=s3cret"]
)
def test_a_url_loses_its_secrets(url):
    assert redacted(url) == "ftp://host/a"


def test_a_plain_web_server_gives_its_images_and_is_refused_for_archives(
    database, scorer, sample, incoming
):
    for path in sample.paths[:3]:
        shutil.copy(path, incoming)
    write_tar(incoming / "a.tar", sample.paths[:3])
    port, dating = free_port(), Dating(["%s"])
    command = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", port]
    (incoming / "1000000000").symlink_to(incoming)
    with Server(command, port, incoming):
        url = f"http://127.0.0.1:{port}/1000000000"
        (added,) = backfill(database, scorer, f"{url}/*.png", dating=dating)
        assert (added.scored, added.unreadable) == (3, 0)
        with pytest.raises(MonitorError, match=r"cannot (be )?read"):
            backfill(database, scorer, f"{url}/a.tar", dating=dating)
