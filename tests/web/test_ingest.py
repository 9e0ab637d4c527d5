"""Posting images to the real daemon."""

import re
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from sqlalchemy import func

from monitor.config.settings import Address, Settings, StreamSettings
from monitor.web import ingest
from monitor.web.app import build_app
from monitor.web.report import Report
from monitor.web.server import serve
from storage import tables
from storage.records import Spooled
from tests.driver import Driver
from tests.helpers import ROOT, figures, json_lines, program, refusal, wait_for

IMAGES = "/api/v1/streams/s/images"
TOKEN = "0123456789abcdef"


def parts(paths):
    return [("image", (path.name, path.read_bytes())) for path in paths]


def test_accepted_images_outlive_a_kill_and_a_retry_counts_once(
    either_db, start_daemon, bundle, sample
):
    db = either_db
    flags = ("--bundle", bundle, "--http", "--stream", "s", "--db", db, "--window", 100)
    daemon = start_daemon(*flags)
    reply = daemon.post(IMAGES, files=parts(sample.paths[:150]))
    assert (reply.status_code, reply.json()["accepted"]) == (202, 150)
    daemon.wait_for_scored(100)
    daemon.stop(signal.SIGKILL)

    daemon = start_daemon(*flags)
    daemon.wait_for_metric("backlog_images", 50)
    reply = daemon.post(IMAGES, files=parts(sample.paths[:199])).json()
    assert (reply["accepted"], reply["repeated"]) == (49, 150)
    curl = [program("curl"), "--fail", "--noproxy", "*", "--data-binary", f"@{sample.paths[199]}"]
    for _ in range(2):
        subprocess.run([*curl, f"http://{daemon.address}{IMAGES}?id=last"], check=True)
    daemon.wait_for_scored(200)
    daemon.wait_for_metric("backlog_images", 0)
    assert figures(json_lines("export", "--db", db)) == sample.figures


@pytest.fixture
def stream(database, scorer):
    settings = StreamSettings(http={"spool": "1KiB"}, window={"size": 3})
    return Driver(database, scorer, settings)


@pytest.fixture
def post(stream):
    """Serves the routes on loopback, whatever address the settings claim."""
    with ExitStack() as stack:

        def post(path=IMAGES, settings=None, method="POST", **options):
            targets = {("m", "s"): stream.source, ("a", "two"): None, ("b", "two"): None}
            daemon = SimpleNamespace(
                settings=Settings(**settings or {}), report=Report, posted_to=targets
            )
            app = build_app(daemon)
            post.address = stack.enter_context(serve(app, Address("127.0.0.1", 0)))
            return httpx.request(method, f"http://{post.address}{path}", trust_env=False, **options)

        yield post


def test_a_full_spool_refuses_whole_requests_until_it_is_read(post, stream):
    assert post(content=b"a" * 600).status_code == 202
    reply = post(files=[("image", ("b", b"b")), ("image", ("c", b"c" * 600))])
    assert (reply.status_code, reply.headers["Retry-After"]) == (429, "5")
    assert stream.source.backlog == 1
    stream.step()
    assert post(content=b"c" * 600).status_code == 202


@pytest.fixture
def served(stream):
    """Starts one server for several requests. Returns its client, and a way to stall a post."""
    with ExitStack() as stack:

        def start():
            daemon = SimpleNamespace(
                settings=Settings(),
                report=lambda: Report([stream.pipeline.report()]),
                posted_to={("m", "s"): stream.source},
            )
            address = stack.enter_context(serve(build_app(daemon), Address("127.0.0.1", 0)))

            def stall(sent, of):
                sender = stack.enter_context(socket.create_connection(address, timeout=20))
                head = f"POST {IMAGES} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {of}\r\n\r\n"
                sender.sendall(head.encode() + bytes(sent))
                return sender

            client = httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=20)
            return stack.enter_context(client), stall

        yield start


def refused(client, reason):
    pattern = rf'monitor_refused_posts_total{{reason="{reason}"}} (\d+)'
    return int(re.search(pattern, client.get("/metrics").text)[1])


def test_a_full_spool_shows_until_posts_are_no_longer_refused(served, stream, monkeypatch):
    client, _ = served()
    assert (client.get("/readyz").status_code, refused(client, "spool_full")) == (200, 0)
    assert [client.post(IMAGES, content=bytes(600)).status_code for _ in "abc"] == [202, 429, 429]
    ready = client.get("/readyz")
    assert (ready.status_code, refused(client, "spool_full")) == (503, 2)
    assert "the spool of m/s is full" in ready.text
    monkeypatch.setattr("monitor.sources.live.http.REFUSAL_SECONDS", 0)
    stream.step()
    stream.source.maintain()
    assert (client.get("/readyz").status_code, stream.source.backlog) == (200, 0)


def test_senders_that_stall_hold_up_nobody_and_may_still_finish(served):
    client, stall = served()
    stalled = [stall(1, of=2) for _ in range(50)]
    assert client.post(IMAGES, content=b"x").status_code == 202
    stalled[0].sendall(b"x")
    assert b" 202 " in stalled[0].recv(99)


def test_when_memory_is_short_the_slowest_upload_gives_way(served, stream, monkeypatch):
    monkeypatch.setattr(ingest, "UPLOAD_BYTES", 1000)
    client, stall = served()
    hog = stall(900, of=901)
    assert client.post(IMAGES, content=bytes(100)).status_code == 202
    assert client.post(IMAGES, content=bytes(900)).status_code == 202
    assert b" 503 " in hog.recv(99)
    assert (refused(client, "busy"), stream.source.backlog) == (1, 2)
    stream.step()
    assert client.post(IMAGES, content=bytes(1000)).status_code == 202


def test_an_upload_that_runs_out_of_time_is_hung_up_on(served, monkeypatch):
    monkeypatch.setattr(ingest, "UPLOAD_SECONDS", 0.1)
    client, stall = served()
    with stall(1, of=2).makefile("rb") as answer:
        assert b" 408 " in answer.read()
    assert refused(client, "unfinished") == 1


def test_a_post_that_finds_no_room_for_its_temporary_file_is_told_to_wait(post, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", "/dev/full")
    reply = post(files=[("image", ("a", bytes(2**21)))])
    assert (reply.status_code, reply.headers["Retry-After"]) == (503, "5")


def test_one_id_with_other_content_is_another_image_and_the_spool_empties(stream, sample):
    first, second, third = (Spooled("id", 5.0, path.read_bytes()) for path in sample.paths[:3])
    for image, new in ((first, 1), (second, 1), (first, 0), (third, 1), (first, 0)):
        assert stream.source.accept([image]) == new
        stream.step()
    stream.expect("id", "id", "id")
    assert stream.rows(func.count(tables.spool.c.id)) == [(0,)]
    for (forget_at,) in stream.rows(tables.ledger.c.forget_at):
        assert forget_at == pytest.approx(time.time() + 7 * 86400, abs=600)


def test_senders_that_race_with_one_image_add_it_once(stream):
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(stream.source.accept, [[Spooled("a", 1.0, b"x")]] * 16)) == 1


@pytest.mark.parametrize(
    ("options", "status", "complaint"),
    [
        ({"content": b""}, 400, "empty"),
        ({"json": {"image": "aGk="}}, 415, "own bytes"),
        ({"files": {"image": (None, b"text")}}, 400, "must be a file"),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "multipart"),
        ({"content": b"x", "params": {"time": "2026-01-02 10:00"}}, 400, "time is"),
        ({"content": b"x", "params": {"id": "x" * 1001}}, 400, "at most 1000"),
        ({"content": b"x" * 2001}, 413, "at most 2,000"),
        ({"content": iter([b"x" * 1500] * 2)}, 413, "at most 2,000"),
        ({"content": b"x", "path": "/api/v1/streams/typo/images"}, 404, "m/s"),
        ({"content": b"x", "path": "/api/v1/streams/two/images"}, 400, "model= one of a, b"),
        ({"content": b"x", "headers": {"Origin": "https://example.com"}}, 403, "web pages"),
        ({"method": "GET", "path": "/metrics", "headers": {"Host": "example.com"}}, 403, "token"),
        ({"content": b"x", "settings": {"listen": "0.0.0.0:1"}}, 403, "token"),
        ({"content": b"x", "settings": {"token": TOKEN}}, 401, "Bearer"),
        ({"content": b"x", "settings": {"token": TOKEN}, "auth": ("", "wrong")}, 401, "Bearer"),
    ],
)
def test_a_bad_request_is_told_why(post, stream, monkeypatch, options, status, complaint):
    monkeypatch.setattr(ingest, "MAX_REQUEST_BYTES", 2000)
    reply = post(**options)
    assert reply.status_code == status
    assert complaint in reply.json()["error"]
    assert stream.source.backlog == 0


def test_off_loopback_the_token_opens_it_and_metrics_need_none(post, stream):
    settings = {"listen": "0.0.0.0:1", "token": TOKEN}
    assert post("/metrics", settings, "GET").is_success
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "monitor.example.com"}
    assert post(f"{IMAGES}?time=2020-01-01T01:00+01:00", settings, content=b"x", headers=headers)
    assert [item.made_at for item in stream.source.take(9)] == [1_577_836_800]


@pytest.mark.parametrize("path", ["/", "/app.js", "/api/v1/histories", "/api/v1/windows/1"])
def test_off_loopback_nothing_private_is_served_without_a_token(post, path):
    assert post(path, {"listen": "0.0.0.0:1"}, "GET").status_code == 403
    assert post(path, {"listen": "[::]:1", "token": TOKEN}, "GET").status_code == 401


@pytest.mark.parametrize(
    ("settings", "headers", "status"),
    [
        ({}, {}, 401),
        ({}, {"Authorization": f"Bearer {TOKEN}"}, 200),
        ({"public_url": "https://Site.example/monitor"}, {}, 200),
        ({"listen": "0.0.0.0:1"}, {}, 200),
        ({"listen": "0.0.0.0:1"}, {"Accept-Language": "en"}, 401),
    ],
)
def test_a_token_does_not_open_the_metrics_to_a_name_that_points_here(
    post, settings, headers, status
):
    headers = {"Host": "site.example:9753", **headers}
    reply = post("/metrics", {"token": TOKEN, **settings}, "GET", headers=headers)
    assert reply.status_code == status


def test_the_daemon_refuses_to_take_images_off_loopback_without_a_token(bundle):
    assert "set token" in refusal("run", "--bundle", bundle, "--http", "--listen", "0.0.0.0:0")


def test_the_sender_in_the_docs_delivers(post, stream):
    post("/healthz", method="GET")
    (code,) = re.findall(
        r"```python\n(import queue.*?)```", (ROOT / "docs/sources.md").read_text(), re.S
    )
    code = code.replace("127.0.0.1:9753", str(post.address)).replace("/belt/", "/s/")
    exec(code, sender := {})
    sender["report"](b"x")
    assert wait_for(lambda: stream.source.backlog) == 1
