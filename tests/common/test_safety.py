"""Secrets stay out of what is shown, names stay text, and nothing reaches outside its folder."""

import csv
import io
import json
import logging
import tarfile
import zipfile

import pytest

from monitor.common.errors import MonitorError
from monitor.common.logs import set_up_logging
from monitor.common.urls import redacted
from monitor.config.loading import Flags, load_settings
from monitor.datasets.label_rows import labelled_rows
from monitor.reporting.tables import SafeCsv, table
from monitor.sources.archives.stored import walk_url
from storage import tables
from tests.driver import backfill
from tests.helpers import free_port, monitor, refusal, wait_for, write_digits

STREAM = "models.m.bundle = 'b'\nmodels.m.streams.s."


@pytest.mark.parametrize(
    "text",
    [
        "db = 'host=db user=me password=s3cret'",
        "db = 'postgresql:/me:s3cret@db/x'",
        "db = 'me:s3cret@db/x'",
        "listen = 'http://me:s3cret@localhost:9753'",
        "public_url = 'https://me:s3cret@example.com/'",
        "public_url = 'https://example.com/?token=s3cret'",
        "scheduler = 'tls://me:s3cret@localhost:8786'",
        "window.timeout = 'redis://:s3cret@localhost'",
        "webhooks.'https://me:s3cret@example.com' = 1",
        "webhooks.a = 'https://example.com/s3cret'",
        "apprise = ['slack://s3cret']",
        "models.m.bundle = 's3://key:s3cret@bucket/bundle'",
        STREAM + "watch = 'rtsp://camera/password=s3cret'",
        STREAM + "video = 'admin:s3cret@camera/main'",
        STREAM + "redis = 'redis://:s3cret@localhost'",
        STREAM + "redis = { url = 'redis://s3cret#1@localhost', key = 'k' }",
        STREAM + "redis = { url = 'redis://s3cret:12/3@localhost', key = 'k' }",
    ],
)
def test_a_secret_in_the_wrong_place_is_refused_and_not_repeated(tmp_path, text):
    (tmp_path / "monitor.toml").write_text(text)
    with pytest.raises(MonitorError) as caught:
        load_settings(Flags(config=tmp_path / "monitor.toml"))
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    "url", ["redis://:a@b@h/0", "redis://h?password=a@b", "redis://h/0", "unix://:pw@/run/r.sock"]
)
def test_a_redis_url_that_works_is_taken(tmp_path, url):
    (tmp_path / "monitor.toml").write_text(f"{STREAM}redis = {{ url = '{url}', key = 'k' }}")
    settings = load_settings(Flags(config=tmp_path / "monitor.toml"))
    assert settings.models["m"].streams["s"].redis.url == url


@pytest.mark.parametrize(
    "arguments",
    [
        ("estimate", "--bundle", "b", "https://me:s3cret@localhost/a.png?signature=s3cret"),
        ("status", "postgresql://me:s3cret@localhost/x"),
        ("run", "--bundle", "b", "--watch", "rtsp://localhost/password=s3cret"),
    ],
)
def test_a_url_in_the_wrong_argument_is_not_repeated(arguments):
    assert "s3cret" not in refusal(*arguments)


def test_an_at_sign_in_a_query_does_not_bring_its_end_to_light():
    assert redacted("redis://host:6379/0?password=a@s3cret") == "redis://host:6379/0"


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:s3cret@bucket/a",
        "s3://key:s3cret/more@bucket/a",
        "ftp://me:s3cret/more@{away}/a",
        "http://me:s3cret@{away}/a.png?signature=s3cret",
    ],
)
def test_a_store_that_fails_is_named_without_its_secrets(url, monkeypatch):
    away = f"127.0.0.1:{free_port()}"
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED"):
        monkeypatch.setenv(name, "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{away}")
    with pytest.raises(MonitorError, match=r"cannot read|no such file") as caught:
        list(walk_url(url.format(away=away), bool))
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("form", ["plain", "json"])
def test_a_log_has_no_forged_line_and_no_secret_even_in_a_traceback(form, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    name = "a\n2030-01-01 INFO Stopped \x1b[2J 'https://me:s3cret@host/a?token=s3cret'"
    set_up_logging(form)
    logging.captureWarnings(False)
    logging.getLogger("monitor.any").error("Skipping %s", name, exc_info=ValueError(name))
    text = capsys.readouterr().err
    assert [line[0] != " " for line in text.splitlines()].count(True) == 1
    assert "'https://host/a'" in text
    assert "s3cret" not in text
    assert "\x1b" not in text


@pytest.mark.parametrize("name", ["=1+1", "-1", "@a", " +1", "\t=1", "a;=1", "a\n=1", "'=1", "a-1"])
def test_a_name_is_no_formula_in_a_csv_and_comes_back_as_it_was(name):
    SafeCsv(out := io.StringIO(), ("path", "label")).write({"path": "a.png", "label": name})
    for separator in ",;\t":
        rows = csv.reader(io.StringIO(out.getvalue()), delimiter=separator)
        assert not any(cell.strip().startswith(tuple("=+-@")) for row in rows for cell in row)
    rows = labelled_rows("labels.csv", out.getvalue(), lambda cell: cell == "a.png")
    assert [label for _, _, label in rows] == [name]


def test_a_name_cannot_drive_the_terminal_from_a_table():
    assert table(["class"], [["a\x1b[2J\nb"]]).splitlines()[2:] == ["a\\x1b[2J\\nb"]


def test_no_member_of_an_archive_reaches_outside_it(database, scorer, sample, tmp_path):
    (work := tmp_path / "a/b").mkdir(parents=True)
    names = ("../../up.png", f"{tmp_path}/absolute.png")
    with tarfile.open(work / "a.tgz", "w:gz") as tar, zipfile.ZipFile(work / "a.zip", "w") as zip:
        for name in names:
            data, header = sample.paths[0].read_bytes(), tarfile.TarInfo(name)
            header.size = len(data)
            tar.addfile(header, io.BytesIO(data))
            zip.writestr(name, data)
        for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE):
            link = tarfile.TarInfo(f"link{kind.decode()}.png")
            link.type, link.linkname = kind, str(sample.paths[1])
            tar.addfile(link)
    (added,) = backfill(database, scorer, work)
    assert (added.scored, added.unreadable) == (4, 2)
    assert list(tmp_path.rglob("*.png")) == []
    with database.reading() as connection:
        keys = [row.key for row in connection.execute(tables.images.select())]
    assert all(key.startswith((f"{work}/a.tgz/", f"{work}/a.zip/")) for key in keys)


def test_a_daemon_among_hostile_names_and_failing_servers_shows_only_text(
    configure, start_daemon, incoming, tmp_path, receiver
):
    name, away = '=../../x"} 1 \\ <!channel> @all', f"me:s3cret@127.0.0.1:{free_port()}"
    configure(
        f"streams.{json.dumps(name)}.watch = 'incoming'",
        f"streams.r.redis = {{ url = 'redis://{away}?password=s3cret', key = 'k' }}",
        f"streams.v.video = 'rtsp://{away}/password=s3cret'",
        "[webhooks]",
        f"chat.url = '{receiver.url}'",
        f"gone.url = 'http://{away}/s3cret'",
        "[alertmanagers]",
        f"gone.url = 'http://{away}'",
        "[apprise]",
        f"gone.url = 'json://{away}/s3cret'",
    )
    write_digits(incoming, 200, severity=1)
    daemon = start_daemon(ready=False)
    daemon.wait_for_scored(200, stream=name)
    failures = ("webhook:gone", "alertmanager:gone", "apprise:gone", "read Redis", "no video")
    wait_for(lambda: receiver.messages and all(each in daemon.log for each in failures))

    assert receiver.messages[0]["stream"] == name
    assert not any(each in receiver.messages[0]["text"] for each in ("<!", "@all"))
    paths = ("/metrics", "/readyz", "/api/v1/histories", "/api/v1/histories/1/alerts")
    replies = [daemon.get(path) for path in paths]
    assert [reply.status_code for reply in replies] == [200, 503, 200, 200]
    for path in ("/%2e%2e/access.py", "/..%2faccess.py", "/page/app.js", "/monitor.toml"):
        assert daemon.get(path).status_code == 404
    daemon.stop()
    exported = monitor("export", "--format", "csv", cwd=tmp_path).stdout
    assert {row["stream"] for row in csv.DictReader(io.StringIO(exported))} == {f"'{name}"}
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("monitor.db*") if path.is_file())
    assert "s3cret" not in "".join([daemon.log, *(reply.text for reply in replies)])
    assert b"s3cret" not in stored
