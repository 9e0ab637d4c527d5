"""Folder sources side by side, each maintained only when it asks, as the daemon does it."""

import os
import shutil
import threading
import time
from pathlib import Path

import pytest
from watchdog.observers import inotify_c

from monitor.common.errors import MonitorError
from monitor.config.settings import StreamSettings
from monitor.sources.live import file_events, pacing, watched_root
from monitor.sources.live.base import StreamContext
from monitor.sources.live.kinds import kind_of
from monitor.sources.live.subfolders import Subfolders
from monitor.sources.live.watch import DirectorySource
from monitor.windows.ledger import Ledger
from storage import history
from tests.helpers import wait_for

HOUR = 3600


@pytest.fixture
def context(database):
    with database.writing() as connection:
        stream = history.ensure_stream(connection, "m", "s")
    return StreamContext(database, stream, Ledger(database, stream).unknown)


@pytest.fixture
def swept(monkeypatch):
    """The sources to close at the end. Only an event can make one of them due."""
    monkeypatch.setattr(pacing, "LOOKS_A_SECOND", 1 / HOUR)
    sources = []
    yield sources
    for source in sources:
        source.close()


@pytest.fixture
def watch(swept, context):
    def watch(folder):
        folder.mkdir(parents=True, exist_ok=True)
        swept.append(source := DirectorySource(folder, HOUR, context))
        source.maintain()
        return source

    return watch


def sweep(source):
    if time.monotonic() >= source.maintain_at:
        source.maintain()


def offered(source, count=1, through=None):
    keys = set()

    def enough():
        sweep(through or source)
        keys.update(item.key for item in source.take(99))
        return len(keys) >= count

    wait_for(enough)
    return sorted(keys)


def put(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"image")


def open_files():
    return len(os.listdir("/proc/self/fd"))


def kernel_watches():
    handles = filter(Path.exists, Path("/proc/self/fdinfo").iterdir())
    return sum(each.read_text().count("inotify wd:") for each in handles)


def test_a_thousand_folders_take_no_more_threads_or_handles_than_one(watch, incoming):
    watch(incoming / "first")
    threads, handles, watches = set(threading.enumerate()), open_files(), kernel_watches()
    sources = [watch(incoming / str(number)) for number in range(1000)]
    assert set(threading.enumerate()) <= threads
    assert open_files() <= handles
    assert all(source.maintain_at > time.monotonic() for source in sources)
    put(incoming / "777/new/a.png")
    assert offered(sources[777]) == ["new/a.png"]
    for source in sources:
        source.close()
    assert kernel_watches() <= watches


def test_streams_on_the_same_or_nested_folders_come_and_go_alone(watch, incoming):
    inner, outer, twin = watch(incoming / "in"), watch(incoming), watch(incoming)
    put(incoming / "in/a.png")
    assert [offered(each) for each in (inner, outer, twin)] == [["a.png"], *[["in/a.png"]] * 2]
    inner.close()
    twin.close()
    put(incoming / "in/b.png")
    assert offered(outer) == ["in/b.png"]
    assert inner.backlog == twin.backlog == 0


@pytest.mark.parametrize("tree_watch", [watched_root.TreeWatch, file_events.TreeWatch])
def test_events_follow_folders_that_move(watch, incoming, tmp_path, monkeypatch, tree_watch):
    monkeypatch.setattr(watched_root, "TreeWatch", tree_watch)
    put(incoming / "old/deep/a.png")
    source = watch(incoming)
    (incoming / "old").rename(incoming / "new")
    wait_for(lambda: source.backlog == 0)
    assert offered(source) == ["new/deep/a.png"]
    put(incoming / "new/deep/b.png")
    assert offered(source) == ["new/deep/b.png"]
    (incoming / "new").rename(tmp_path / "away")
    put(incoming / "c.png")
    assert offered(source) == ["c.png"]
    put(tmp_path / "away/deep/d.png")
    put(incoming / "e.png")
    assert offered(source) == ["e.png"]
    shutil.rmtree(incoming)
    wait_for(lambda: sweep(source) or source.problem)


def test_a_folder_that_is_made_during_a_scan_calls_for_another(swept, context, incoming):
    def unknown(items):
        put(incoming / "late/b.png")
        wait_for(lambda: source.maintain_at == 0 or items[0].key != "a.png")
        return items

    put(incoming / "a.png")
    swept.append(source := DirectorySource(incoming, HOUR, context._replace(unknown=unknown)))
    assert offered(source, 2) == ["a.png", "late/b.png"]


def test_a_folder_that_hangs_holds_up_no_other_and_can_be_closed(
    watch, context, incoming, tmp_path, monkeypatch
):
    add_watch, stuck, mended = inotify_c.inotify_add_watch, threading.Event(), threading.Event()

    def hang_on_the_mount(instance, path, mask):
        if path.endswith(b"/mount"):
            stuck.set()
            mended.wait()
        return add_watch(instance, path, mask)

    monkeypatch.setattr(inotify_c, "inotify_add_watch", hang_on_the_mount)
    (tmp_path / "dead/mount").mkdir(parents=True)
    watches, dead = kernel_watches(), DirectorySource(tmp_path / "dead", HOUR, context)
    (scan := threading.Thread(target=dead.maintain, daemon=True)).start()
    wait_for(stuck.is_set)
    other = watch(incoming)
    put(incoming / "a.png")
    assert offered(other) == ["a.png"]
    dead.close()
    other.close()
    mended.set()
    scan.join()
    assert kernel_watches() <= watches


def test_a_missing_folder_fails_the_probe_and_starts_once_it_is_there(context, tmp_path):
    kind = kind_of("m/s", StreamSettings(watch=tmp_path / "later"))
    kind.check()
    assert "no such folder to watch" in kind.obstacle()
    with pytest.raises(MonitorError, match="no such folder to watch"):
        kind.probe()
    source = kind.open(context)
    source.maintain()
    assert "cannot watch" in source.problem
    put(tmp_path / "later/a.png")
    assert offered(source) == ["a.png"]
    assert (source.problem, kind.obstacle()) == (None, None)
    source.close()


def test_a_removed_subfolder_is_an_empty_stream_while_its_root_is_there(swept, context, incoming):
    swept.append(family := Subfolders(incoming, HOUR, known=()))
    family.maintain()
    (incoming / "camera/day").mkdir(parents=True)
    wait_for(lambda: family.maintain_at == 0)
    sweep(family)
    put(incoming / "camera/day/a.png")
    wait_for(lambda: sweep(family) or family.found == {"camera"})
    camera = family.source_for("camera", context)
    assert offered(camera, through=family) == ["day/a.png"]
    shutil.rmtree(incoming / "camera")
    wait_for(lambda: family.maintain_at == 0)
    sweep(family)
    assert (family.problem, camera.problem) == (None, None)
    put(incoming / "camera/b.png")
    assert offered(camera, through=family) == ["b.png"]
    shutil.rmtree(incoming)
    wait_for(lambda: sweep(family) or family.problem)
    camera.maintain()
    assert "cannot watch" in camera.problem


def test_only_the_subfolders_that_are_due_are_maintained_and_a_dropped_one_never(
    swept, context, incoming
):
    for name in "abc":
        put(incoming / name / "first.png")
    swept.append(family := Subfolders(incoming, HOUR, known=()))
    busy, idle, dropped = (family.source_for(name, context) for name in "abc")
    family.maintain()
    seen_at = idle.alive_at, dropped.alive_at
    family.drop("c")
    put(incoming / "c/new/second.png")
    put(incoming / "a/new/second.png")
    assert offered(busy, 2, through=family) == ["first.png", "new/second.png"]
    assert (idle.alive_at, dropped.alive_at) == seen_at
    assert family.alive_at >= busy.alive_at > idle.alive_at
