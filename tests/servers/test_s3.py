"""Backfills from S3, which is a real MinIO."""

import pytest
import s3fs

from benchmarks.servers import minio_server, s3_environment
from monitor.common.errors import MonitorError
from tests.backfill.archives import write_tar, write_zip
from tests.driver import backfill, stored_windows
from tests.helpers import figures, json_lines, monitor, program

KEY, SECRET = "monitor", "s3cret-s3cret"


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    with minio_server(program("minio"), tmp_path, KEY, SECRET) as server:
        for name, value in s3_environment(server, KEY, SECRET).items():
            monkeypatch.setenv(name, value)
        store = s3fs.S3FileSystem(skip_instance_cache=True)
        store.mkdir("site")
        yield store


def test_s3_with_over_a_thousand_keys_and_with_archives(
    bucket, bundle, db, database, scorer, sample, tmp_path
):
    contents = [path.read_bytes() for path in sample.paths]
    bucket.pipe({f"site/cam 1/{10**9 + i}.png": contents[i % 200] for i in range(1200)})
    flags = ("--bundle", bundle, "--db", db, "--window", 100, "--time-from", "%s")
    assert "1200 images scored" in monitor("backfill", *flags, "s3://site/cam 1/").stdout
    windows = json_lines("export", "--db", db)
    assert figures(windows[:2]) == figures(windows[-2:]) == sample.figures

    bucket.put(str(write_tar(tmp_path / "a.tar", sample.paths[:100])), "site/old/a.tar")
    bucket.put(str(write_zip(tmp_path / "b.zip", sample.paths[100:])), "site/old/b.zip")
    (added,) = backfill(database, scorer, "s3://site/old/*.tar")
    (added,) = backfill(database, scorer, "s3://site/old")
    assert (added.scored, added.left_out) == (100, {"done before": 100})
    assert sorted(figures(stored_windows(database, added))) == pytest.approx(
        sorted(sample.figures.expected), abs=1e-5
    )
    with pytest.raises(MonitorError, match="no such file or folder: s3://site/typo"):
        backfill(database, scorer, "s3://site/typo")
