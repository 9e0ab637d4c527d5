"""Reloads, restarts with other settings, and stops, of the real daemon."""

import csv
import io
import os
import shutil
import signal
import sqlite3
import threading
from contextlib import closing

import psutil
import pytest

from storage import history
from tests.helpers import (
    NO_CLASS_RULES,
    give_a_new_id,
    json_lines,
    monitor,
    post,
    refusal,
    wait_for,
    write_digits,
)


@pytest.fixture
def own_bundle(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "bundle")


def test_a_swapped_bundle_shares_no_figure_with_the_old_one(
    start_daemon, own_bundle, sample, db, tmp_path
):
    daemon = start_daemon("--bundle", own_bundle, "--http", "--stream", "s", "--window", 100)

    def label_a_sample(label):
        rows = list(csv.DictReader(io.StringIO(monitor("sample", "--db", db).stdout)))
        (tmp_path / "labels.csv").write_text("".join(f"{x['id']},{label}\n" for x in rows))
        monitor("label", "--db", db, tmp_path / "labels.csv")
        return {row["path"].partition("/")[0] for row in rows}

    post(daemon, sample.paths[100:] + sample.paths[:10], id="old")
    daemon.wait_for_metric("alert_firing", 1, rule="accuracy_drop")
    label_a_sample("none")
    daemon.wait_for_metric("labelled_images", 50, labels="all")
    new_id = give_a_new_id(own_bundle)
    daemon.reload()
    assert f"Reloaded: default runs {new_id}" in daemon.log
    for name in ("estimated_accuracy_ratio", "measured_accuracy_ratio"):
        assert daemon.metric(name) is None
    assert daemon.metric("alert_firing", rule="accuracy_drop") == 1
    daemon.wait_for_scored(110)
    post(daemon, sample.paths[:100], id="new")
    daemon.wait_for_metric("alert_firing", 0, rule="accuracy_drop")
    assert daemon.metric("estimated_accuracy_ratio") > 0.85
    assert label_a_sample("3") == {"new"}
    daemon.wait_for_metric("labelled_images", 50, labels="all")
    windows = json_lines("export", "--db", db)
    assert [(x["images"], x["bundle"] == new_id) for x in windows] == [
        *((100, False), (10, False), (100, True))
    ]


def test_reloads_refuse_no_post_miss_no_file_and_leave_no_thread(
    start_daemon, own_bundle, incoming, sample, tmp_path
):
    def configure(size):
        (tmp_path / "monitor.toml").write_text(
            f'window.size = {size}\n[models.m]\nbundle = "bundle"\n'
            'streams = { s.http = true, folder.watch = "incoming" }'
        )

    def feed():
        while not done.wait(0.05):
            answers.append(post(daemon, sample.paths[:1], id=len(answers)))
            write_digits(incoming, 1, start=len(answers))

    def taken_in(stream):
        stored = daemon.metric("images_total", outcome="scored", stream=stream)
        return stored + daemon.metric("backlog_images", stream=stream)

    configure(50)
    daemon, answers, threads, done = start_daemon(), [], [], threading.Event()
    (feeder := threading.Thread(target=feed)).start()
    try:
        for number in range(9):
            configure(50 + number // 2)
            if number % 3:
                give_a_new_id(own_bundle)
            daemon.reload()
            threads.append(psutil.Process(daemon.process.pid).num_threads())
    finally:
        done.set()
        feeder.join()
    assert set(answers) == {202}
    wait_for(lambda: taken_in("s") == taken_in("folder") == len(answers))
    assert daemon.log.count("watching") == 1
    assert daemon.log.count("scoring on") == 7
    # Pools grow by a few threads by chance. Five later bundles that leaked would add ten or more.
    wait_for(lambda: psutil.Process(daemon.process.pid).num_threads() <= threads[1] + 5)


@pytest.mark.parametrize("how", ["reload", "restart"])
def test_a_renamed_stream_is_resolved_with_the_reason(
    start_daemon, configure, receiver, sample, how
):
    configure("streams.s.http = true")
    daemon = start_daemon("--webhook", receiver.url, environment=NO_CLASS_RULES)
    post(daemon, sample.paths[100:])
    wait_for(receiver.events)
    configure("streams.t.http = true")
    if how == "reload":
        daemon.reload()
    else:
        daemon.stop()
        daemon = start_daemon("--webhook", receiver.url, environment=NO_CLASS_RULES)
    wait_for(lambda: len(receiver.events()) == 2)
    assert receiver.events() == [("accuracy_drop", "firing"), ("accuracy_drop", "resolved")]
    assert "m/s: the stream was renamed or removed" in receiver.messages[-1]["text"]
    wait_for(lambda: post(daemon, sample.paths[:1], "t") == 202)
    assert post(daemon, sample.paths[:1]) == 404


def test_another_daemons_stream_is_left_firing(start_daemon, configure, watch, sample, db):
    configure("streams.s.http = true")
    daemon = start_daemon(environment=NO_CLASS_RULES)
    post(daemon, sample.paths[100:])
    daemon.wait_for_metric("alert_firing", 1, rule="accuracy_drop")
    daemon.stop()
    watch("--model", "m").stop()
    firing = {x["stream"]: x["firing"] for x in json_lines("status", "--db", db, "--json")}
    assert firing == {"default": [], "s": ["accuracy_drop"]}


def test_a_removed_subfolder_is_resolved_at_a_reload_and_not_before(watch, incoming, receiver):
    write_digits(incoming / "kept", 1)
    write_digits(incoming / "removed", 100, severity=1)
    flags = ("--subfolders", "--window", 100, "--webhook", receiver.url)
    daemon = watch(*flags, environment=NO_CLASS_RULES)
    wait_for(receiver.events)
    shutil.rmtree(incoming / "removed")
    write_digits(incoming / "new", 1)
    daemon.wait_for_metric("backlog_images", 1, stream="new")
    assert daemon.metric("alert_firing", stream="removed", rule="accuracy_drop") == 1
    daemon.reload()
    wait_for(lambda: len(receiver.events()) == 2)
    assert daemon.metric("windows_total", stream="removed") is None
    write_digits(incoming / "removed", 100, start=100)
    daemon.wait_for_scored(200, stream="removed")


def test_a_reload_under_a_locked_database_loses_no_open_window(
    start_daemon, configure, incoming, tmp_path
):
    (tmp_path / "other").mkdir()
    configure('streams.s = { watch = "incoming", alerts.backlog = "1h" }')
    daemon = start_daemon()
    paths = write_digits(incoming, 140)
    daemon.wait_for_scored(100)
    wait_for(lambda: daemon.metric("stage_seconds_count", stage="measure"))
    with closing(sqlite3.connect(tmp_path / "monitor.db", timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        daemon.wait_for_complaint("is locked")
        for path in paths:
            path.unlink()
        configure('streams.s.watch = "other"')
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "is locked; trying again" in daemon.log)
    daemon.wait_for_scored(140)
    write_digits(tmp_path / "other", 100, start=200)
    daemon.wait_for_scored(240)
    assert daemon.stop() == 0


def test_an_early_reload_and_a_missing_folder_stop_nothing(start_daemon, configure, tmp_path):
    configure('streams.later.watch = "later"')
    assert "no such folder" in refusal("run", cwd=tmp_path)
    configure('streams.later.watch = "later"', "streams.s.http = true")
    daemon = start_daemon(serving=False)
    status = f"/proc/{daemon.process.pid}/maps"
    while "pydantic" not in open(status).read():  # noqa: SIM115
        assert daemon.process.poll() is None
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_until_serving(ready=False)
    daemon.wait_for_complaint("later")
    write_digits(tmp_path / "later", 100)
    daemon.wait_for_scored(100, stream="later")
    daemon.wait_for_metric("ready", 1)


DEAD_MOUNT = """
import os, threading
real = os.scandir
os.scandir = lambda path=".": threading.Event().wait() if "dead" == os.path.basename(
    os.path.normpath(str(path))
) else real(path)
"""


def test_a_dead_mount_holds_up_no_stream_no_reload_and_no_stop(
    start_daemon, configure, incoming, tmp_path
):
    for name in ("dead", "site"):
        (tmp_path / name).mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(DEAD_MOUNT)
    path = os.pathsep.join(filter(None, (str(tmp_path / "site"), os.getenv("PYTHONPATH"))))
    configure(
        'streams.a.watch = "dead"', 'streams.b.watch = "dead"', 'streams.s.watch = "incoming"'
    )
    daemon = start_daemon(ready=False, environment={"PYTHONPATH": path})
    write_digits(incoming, 100)
    daemon.wait_for_scored(100, stream="s")
    assert daemon.metric("source_up", stream="a") == 0
    configure('streams.a.watch = "dead"', 'streams.b.watch = "incoming"')
    daemon.reload()
    daemon.wait_for_scored(100, stream="b")
    assert daemon.stop() == 0


def test_a_stream_that_ends_keeps_its_images_and_its_resolve_outlasts_a_wrong_url(
    start_daemon, configure, receiver, sample, db
):
    def hook(path):
        return f'[webhooks.team]\nurl = "{receiver.url}/{path}"'

    configure("streams.s.http = true", hook("wrong"))
    receiver.status, daemon = 503, start_daemon(environment=NO_CLASS_RULES)
    post(daemon, sample.paths[100:] + sample.paths[:7])
    daemon.wait_for_metric("alert_firing", 1, rule="accuracy_drop")
    daemon.wait_for_metric("backlog_images", 7)
    configure('streams.s.redis = { url = "localhost:6379", key = "k" }', hook("wrong"))
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_metric("config_reload_ok", 0)
    configure("streams.t.http = true", hook("wrong"))
    daemon.reload()
    daemon.wait_for_metric("pending_notifications", 2, channel="webhook:team")
    configure("streams.t.http = true", hook("right"))
    daemon.reload()
    receiver.status = 200
    wait_for(lambda: len(receiver.events()) == 2)
    assert [each["images"] for each in json_lines("export", "--db", db)] == [100, 7]


def test_a_subfolder_that_another_process_has_holds_up_no_other(watch, incoming, database):
    with database.writing() as connection:
        taken = history.ensure_stream(connection, "default", "a")
    for name in "ab":
        write_digits(incoming / name, 50)
    with database.claim(taken):
        daemon = watch("--subfolders", "--window", 50, ready=False)
        daemon.wait_for_scored(50, stream="b")
        daemon.wait_for_complaint("another monitor process")
    daemon.wait_for_scored(50, stream="a")
    daemon.wait_for_metric("ready", 1)
