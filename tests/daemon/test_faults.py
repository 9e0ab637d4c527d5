"""What goes wrong around the real daemon. It must say so, and then recover or stop."""

import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from glob import glob
from types import SimpleNamespace

import pytest
from sqlalchemy import func, select

from monitor.config.settings import RetentionSettings
from monitor.daemon.pruning import Pruner
from storage import history, tables
from storage.database import Database
from storage.records import ImageResult
from tests.helpers import (
    NO_CLASS_RULES,
    figures,
    post,
    stored,
    unavailable,
    wait_for,
    window_result,
    write_digits,
)


def drop(sample, incoming):
    """Moved in from outside, which alone has them read in order however late the events are."""
    shutil.copytree(sample.folder, incoming.with_name("day")).rename(incoming / "day")


def windows(url, stream):
    with Database(url) as database, database.reading() as connection:
        (found,) = (each for each in history.list_streams(connection) if each.stream == stream)
        return list(history.all_windows(connection, found))


@pytest.fixture
def disk(tmp_path):
    """A small tmpfs. For a user who may not mount one, a limit on the daemon's files."""
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    mounted = subprocess.run(mount, capture_output=True).returncode == 0

    @contextmanager
    def full(daemon):
        with suppress(OSError):
            (folder / "ballast").write_bytes(bytes(2**24))
        yield "disk is full"
        (folder / "ballast").unlink()

    @contextmanager
    def limited(daemon):
        limit, size = resource.RLIMIT_FSIZE, (folder / "monitor.db-wal").stat().st_size
        before = resource.prlimit(daemon.process.pid, limit, (size, resource.RLIM_INFINITY))
        yield "disk I/O error"
        resource.prlimit(daemon.process.pid, limit, before)

    yield SimpleNamespace(db=str(folder / "monitor.db"), full=full if mounted else limited)
    if mounted:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_refuses_posts_holds_files_and_loses_neither(
    disk, start_daemon, configure, incoming, sample
):
    configure("streams.s.http = true", 'streams.folder.watch = "incoming"')
    daemon = start_daemon("--db", disk.db)

    def is_refused():
        return post(daemon, sample.paths[50:]) == 503

    assert post(daemon, sample.paths[:50]) == 202
    with disk.full(daemon) as complaint:
        wait_for(lambda: is_refused() and "refusing posted images" in daemon.get("/readyz").text)
        drop(sample, incoming)
        wait_for(lambda: f"{complaint}; trying again" in daemon.log)
        daemon.wait_for_complaint(complaint)
        assert daemon.metric("windows_total", stream="folder") == 0
    assert post(daemon, sample.paths[50:]) == 202
    daemon.wait_for_metric("ready", 1)
    for stream in ("s", "folder"):
        daemon.wait_for_scored(200, stream=stream)
        assert figures(windows(disk.db, stream)) == sample.figures
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.log


def test_a_locked_database_is_waited_for_and_one_that_is_removed_stops_the_daemon(
    watch, incoming, db, sample, tmp_path
):
    daemon = watch("--window", 100)
    with closing(sqlite3.connect(tmp_path / "monitor.db", timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        drop(sample, incoming)
        daemon.wait_for_complaint("is locked")
    daemon.wait_for_scored(200)
    daemon.wait_for_metric("ready", 1)
    assert figures(windows(db, "default")) == sample.figures
    (tmp_path / "monitor.db").unlink()
    assert "was removed or replaced" in daemon.last_words()


def test_a_restart_of_postgres_shows_with_no_images_and_a_takeover_stops_the_daemon(
    postgres, postgres_db, start_daemon, configure, sample
):
    configure("streams.s.http = true")
    daemon = start_daemon("--db", postgres_db)
    assert post(daemon, sample.paths[:150]) == 202
    daemon.wait_for_scored(100)
    with postgres.away():
        daemon.wait_for_complaint("database postgresql://127.0.0.1")
        assert "s3cret" not in daemon.get("/readyz").text
    daemon.wait_for_metric("ready", 1)
    assert post(daemon, sample.paths[150:]) == 202
    daemon.wait_for_scored(200)
    assert figures(windows(postgres_db, "s")) == sample.figures

    with postgres.away():
        daemon.process.send_signal(signal.SIGSTOP)
    with Database(postgres_db) as second:
        with second.writing() as connection:
            stream = history.ensure_stream(connection, "m", "s")
        with second.claim(stream):
            daemon.process.send_signal(signal.SIGCONT)
            assert "another monitor process" in daemon.last_words()
    assert "s3cret" not in daemon.log


def test_a_receiver_that_hangs_is_told_again_and_one_that_refuses_is_counted(
    start_daemon, configure, receiver, sample
):
    configure("streams.s.http = true")
    daemon = start_daemon("--webhook", receiver.url, environment=NO_CLASS_RULES)
    receiver.answering.clear()
    post(daemon, sample.paths[100:])
    daemon.wait_for_complaint("alerts are not reaching webhook:default (ReadTimeout")
    post(daemon, sample.paths[:100])
    wait_for(lambda: "RESOLVED accuracy_drop" in daemon.log)
    assert daemon.metric("pending_notifications", channel="webhook:default") == 2
    receiver.answering.set()
    daemon.wait_for_metric("pending_notifications", 0, channel="webhook:default")
    daemon.wait_for_metric("ready", 1)
    first, repeat, *_, last = receiver.messages
    assert (first, last["status"]) == (repeat, "resolved")
    assert len(receiver.distinct()) == 2

    receiver.status = 400
    post(daemon, sample.paths[100:], id="again")
    daemon.wait_for_metric("rejected_notifications_total", 1, channel="webhook:default")


@pytest.fixture
def clock(tmp_path):
    """The variables that give a process a wall clock of its own, and a way to set that."""
    library = glob("/usr/lib/*/faketime/libfaketimeMT.so.1") or unavailable("no libfaketime")
    # libfaketime 0.9.10 breaks `time.sleep` when it leaves the monotonic clock alone.
    (tmp_path / "sitecustomize.py").write_text(
        "import threading, time\ntime.sleep = threading.Event().wait\n"
    )

    def set_to(offset):
        (tmp_path / "next-clock").write_text(offset)
        (tmp_path / "next-clock").rename(tmp_path / "clock")

    set_to("+0")
    environment = {
        "LD_PRELOAD": library[0],
        "PYTHONPATH": os.pathsep.join(filter(None, (str(tmp_path), os.getenv("PYTHONPATH")))),
        "FAKETIME_TIMESTAMP_FILE": str(tmp_path / "clock"),
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",  # With it, threads that wait for the GIL spin.
        **dict.fromkeys(
            ("FAKETIME_CACHE_DURATION", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"), "1"
        ),
    }
    return SimpleNamespace(set_to=set_to, environment=environment)


def test_a_clock_that_jumps_stops_nothing_fires_nothing_and_prunes_nothing(
    clock, start_daemon, configure, database, receiver, sample
):
    configure('streams.s = { http = true, window = { by = "time", every = "1s" } }')
    environment = clock.environment | NO_CLASS_RULES | {"MONITOR_RETENTION__THUMBNAILS": "1s"}
    daemon = start_daemon("--webhook", receiver.url, environment=environment)
    clean, degraded = sample.paths[:100], sample.paths[100:]
    post(daemon, clean)
    daemon.wait_for_scored(100)
    for told, (offset, jump, paths) in enumerate(
        (("+400d", 400, degraded), ("-400d", -800, clean))
    ):
        clock.set_to(offset)
        wait_for(lambda: f"The clock jumped by {jump:+} days" in daemon.log)  # noqa: B023
        post(daemon, paths, id=offset)
        wait_for(lambda: len(receiver.events()) > told)  # noqa: B023
    daemon.wait_for_metric("ready", 1)
    assert daemon.stop() == 0
    assert receiver.events() == [("accuracy_drop", "firing"), ("accuracy_drop", "resolved")]
    assert stored(database, select(func.count()).select_from(tables.images)) == [(300,)]


def test_a_window_from_the_future_does_not_hold_up_retention(database):
    with database.writing() as connection:
        stream = history.ensure_stream(connection, "m", "s")
        for days in (400, -40, -1, 400):
            window = window_result(scored_at=time.time() + days * 86400)
            history.add_window(connection, stream, window, [ImageResult("a", 1.0, "cat")])
    Pruner(database, [stream.id], RetentionSettings(), lambda: False).run()
    assert sorted(stored(database, select(tables.images.c.window_id))) == [(3,), (4,)]


FAULTY_DEVICE = """
import pathlib, sys
if "run" in sys.orig_argv:
    import torch
    from monitor.models.network import Network

    def forward(network, images, real=Network.forward):
        fault = pathlib.Path("fault").read_text()
        if fault.isdigit() and len(images) > int(fault):
            raise torch.OutOfMemoryError("CUDA out of memory")
        return real(network, images * (torch.nan if fault == "nan" else 1))

    Network.forward = forward
"""


@pytest.mark.fp32  # The fault is put into the PyTorch network, which compiling would bypass.
def test_a_device_out_of_memory_is_waited_for_and_one_that_gives_nan_stops_the_daemon(
    watch, incoming, db, tmp_path
):
    def set_fault(fault):
        (tmp_path / "next-fault").write_text(fault)
        (tmp_path / "next-fault").rename(tmp_path / "fault")

    set_fault("")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(FAULTY_DEVICE)
    path = os.pathsep.join(filter(None, (str(tmp_path / "site"), os.getenv("PYTHONPATH"))))
    daemon = watch("--window", 100, environment={"PYTHONPATH": path})
    set_fault("0")
    write_digits(incoming, 100)
    daemon.wait_for_complaint("no memory for even one image")
    set_fault("7")
    daemon.wait_for_scored(100)
    daemon.wait_for_metric("ready", 1)
    set_fault("nan")
    write_digits(incoming, 100, start=100)
    assert "the model returned NaN" in daemon.last_words()
    watch("--window", 100).wait_for_scored(200)
    assert [(each.images, each.unreadable) for each in windows(db, "default")] == [(100, 0)] * 2
