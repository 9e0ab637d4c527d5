"""Backfills from S3, which is a real MinIO."""

import json

import pytest
import s3fs
from botocore.session import Session

from benchmarks.servers import minio_server, s3_environment
from monitor.backfill.dating import Dating
from monitor.backfill.listing import list_all
from monitor.backfill.run import Backfill
from monitor.common.errors import MonitorError
from monitor.config.settings import StreamSettings
from monitor.sources.archives import stored, video_decoders
from monitor.sources.archives.containers import Opener
from tests.backfill.archives import write_tar, write_zip
from tests.driver import backfill, stored_windows
from tests.helpers import figures, json_lines, monitor, program, write_video

KEY, SECRET = "monitor", "s3cret-s3cret"


@pytest.fixture
def server(tmp_path):
    with minio_server(program("minio"), tmp_path, KEY, SECRET) as server:
        yield server


@pytest.fixture
def bucket(server, monkeypatch):
    for name, value in s3_environment(server, KEY, SECRET).items():
        monkeypatch.setenv(name, value)
    store = s3fs.S3FileSystem(skip_instance_cache=True)
    store.mkdir("site")
    return store


def use_keys(monkeypatch, **variables):
    """The next request is signed with these."""
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    s3fs.S3FileSystem.clear_instance_cache()
    stored._file_system.cache_clear()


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


def test_keys_that_stop_working_stop_a_backfill_and_the_next_one_resumes(
    bucket, database, scorer, sample, pictures, monkeypatch, tmp_path
):
    bucket.pipe({f"site/cam/{path.name}": path.read_bytes() for path in sample.paths[:20]})

    def listed_before_the_keys_changed(url, keys):
        use_keys(monkeypatch, ACCESS_KEY_ID=KEY, SECRET_ACCESS_KEY=SECRET)
        yield from list_all([url], Opener(1))
        use_keys(monkeypatch, **keys)

    run = Backfill(database, scorer, "m", "s", StreamSettings(), Dating()).run
    for url, keys in (
        ("s3://site/cam", {"ACCESS_KEY_ID": "revoked"}),
        ("s3://site/cam/*.png", {"SECRET_ACCESS_KEY": "replaced"}),
    ):
        with pytest.raises(MonitorError, match="keys may be wrong or expired"):
            run(listed_before_the_keys_changed(url, keys))
    use_keys(monkeypatch, SECRET_ACCESS_KEY=SECRET)
    write_video(tmp_path / "a.mkv", pictures[20:25], 1)
    bucket.put(str(tmp_path / "a.mkv"), "site/cam/a.mkv")
    video_decoders.close_idle()  # Decoders keep the keys that they were started with.
    (added,) = backfill(database, scorer, "s3://site/cam")
    assert (added.stream.scored, added.stream.unreadable) == (25, 0)


def test_one_forbidden_object_is_one_unreadable_image(
    server, bucket, database, scorer, sample, monkeypatch
):
    bucket.pipe({f"site/cam/{path.name}": path.read_bytes() for path in sample.paths[:5]})
    rules = [
        {"Effect": "Allow", "Action": "s3:*", "Resource": "arn:aws:s3:::site*"},
        {"Effect": "Deny", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::*/00002.png"},
    ]
    sts = Session().create_client(
        "sts", "us-east-1", endpoint_url=f"http://127.0.0.1:{server.port}"
    )
    keys = sts.assume_role(
        RoleArn="arn:minio:iam:::role/any",
        RoleSessionName="backfill",
        Policy=json.dumps({"Version": "2012-10-17", "Statement": rules}),
    )["Credentials"]
    use_keys(
        monkeypatch,
        ACCESS_KEY_ID=keys["AccessKeyId"],
        SECRET_ACCESS_KEY=keys["SecretAccessKey"],
        SESSION_TOKEN=keys["SessionToken"],
    )
    (added,) = backfill(database, scorer, "s3://site/cam")
    assert (added.scored, added.unreadable) == (4, 1)
    (added,) = backfill(database, scorer, "s3://site/cam/*.png")
    assert added.left_out == {"done before": 5}
