"""A stream on a real folder and database, stepped by the test."""

import ctypes
import errno
import os
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest
from watchdog.observers import inotify_c

from monitor.common.errors import Unavailable
from monitor.config.settings import StreamSettings
from monitor.daemon import catch_up, intake
from monitor.imaging.decode_batch import joined, set_aside
from monitor.sources.files import FileItem
from monitor.sources.item import UnreadableImage
from monitor.sources.live import watch
from storage import history, tables
from storage.backends import sqlite
from storage.database import Database, StorageError
from tests.driver import Driver
from tests.helpers import digit_images, encoded, wait_for, write_digits

PICTURES = digit_images(5)


@pytest.fixture
def start(database, scorer, incoming):
    drivers = []

    def start(database=database, **changes):
        for earlier in drivers:
            earlier.pipeline.source.close()
        settings = {"watch": incoming, "window": {"size": 1, "timeout": 0.1}, "scan_every": 0.5}
        drivers.append(Driver(database, scorer, StreamSettings(**settings | changes)))
        drivers[-1].step()
        return drivers[-1]

    yield start
    drivers[-1].pipeline.source.close()


def test_events_alone_find_new_files_and_old_ones_count_too(start, incoming):
    PICTURES[0].save(incoming / "old.png")
    stream = start(scan_every="1h")
    PICTURES[0].save(incoming / "same bytes.JPG", "PNG")
    PICTURES[1].save(incoming / os.fsdecode(b"caf\xe9.png"))
    os.link(incoming / "old.png", incoming / "link.png")
    (incoming / "new").mkdir()
    PICTURES[2].save(incoming / "new/a.png")
    PICTURES[3].save(incoming / "._a.png")
    stream.expect("old.png", "same bytes.JPG", "caf\\xe9.png", "link.png", "new/a.png")


def test_with_no_watches_left_the_scan_finds_files(start, incoming, monkeypatch, caplog):
    def refuse(*_):
        ctypes.set_errno(errno.ENOSPC)
        return -1

    monkeypatch.setattr(inotify_c, "inotify_add_watch", refuse)
    stream = start()
    PICTURES[0].save(incoming / "a.png")
    stream.expect("a.png")
    assert caplog.text.count("raise fs.inotify.max_user_watches") == 1


@pytest.mark.parametrize(("format", "cut"), [("JPEG", -60), ("JPEG", 0), ("PNG", -8)])
def test_a_file_written_with_a_pause_is_scored_once(start, incoming, format, cut):
    stream, data = start(), encoded(PICTURES[0], format)
    (incoming / "a.jpg").write_bytes(data[:cut])
    stream.run_for(1.5)
    with (incoming / "a.jpg").open("ab") as file:
        file.write(data[cut:])
    stream.expect("a.jpg")


def test_a_file_that_stays_broken_is_counted_once_and_scored_when_repaired(start, incoming):
    stream = start(write_grace=0.5)
    (incoming / "a.png").write_bytes(b"junk")
    stream.expect(unreadable=["a.png"])
    os.utime(incoming / "a.png")
    stream.expect(unreadable=["a.png"])
    PICTURES[0].save(incoming / "a.png")
    stream.expect("a.png", unreadable=["a.png"])


def test_a_camera_that_keeps_writing_junk_under_one_name_is_counted_each_time(start, incoming):
    stream = start(write_grace=3)
    for frame in b"abc":
        (incoming / "latest.jpg").write_bytes(bytes([frame]) * 9)
        stream.run_for()
    stream.expect(unreadable=["latest.jpg"] * 3)


def test_a_file_is_scored_once_its_mount_recovers(start, incoming, monkeypatch):
    def fail(self):
        raise UnreadableImage("Input/output error")

    PICTURES[0].save(incoming / "a.png")
    with monkeypatch.context() as patch:
        patch.setattr(FileItem, "check_size", fail)
        stream = start(write_grace=0.1)
        stream.expect(unreadable=["a.png"])
    stream.expect("a.png", unreadable=["a.png"])


def test_a_file_is_scored_once_its_decoder_is_installed(start, incoming, monkeypatch):
    def without_the_extra(images, preprocessing, thumbnails):
        return joined([set_aside(image, preprocessing, "no decoder") for image in images])

    PICTURES[0].save(incoming / "a.heic")
    with monkeypatch.context() as patch:
        patch.setattr("monitor.imaging.loading.decode_in_child", without_the_extra)
        patch.setattr("monitor.windows.ledger.decode_in_child", without_the_extra)
        start(write_grace=0.1).expect(unreadable=["a.heic"])
    start().expect("a.heic", unreadable=["a.heic"])


def test_events_arrive_through_a_linked_root(start, incoming, tmp_path):
    (tmp_path / "link").symlink_to(incoming)
    stream = start(watch=tmp_path / "link", scan_every="1h")
    PICTURES[0].save(incoming / "a.png")
    stream.expect("a.png")


def test_rsyncs_hidden_name_and_old_mtime(start, incoming):
    stream = start()
    PICTURES[0].save(incoming / ".a.png.X1y2", "PNG")
    os.utime(incoming / ".a.png.X1y2", (1e9, 1e9))
    stream.run_for()
    (incoming / ".a.png.X1y2").rename(incoming / "a.png")
    stream.expect("a.png")


def test_a_folder_moved_in_and_then_added_to(start, incoming, tmp_path):
    stream = start()
    write_digits(tmp_path / "batch", 2)
    (tmp_path / "batch").rename(incoming / "batch")
    stream.run_for()
    PICTURES[3].save(incoming / "batch/late.png")
    stream.expect("batch/00000.png", "batch/00001.png", "batch/late.png")


def test_a_folder_renamed_once_it_is_whole_loses_nothing(start, incoming):
    stream = start()
    write_digits(incoming / "partial", 2)
    wait_for(lambda: stream.source.maintain() or stream.source.backlog == 2)
    (incoming / "partial").rename(incoming / "done")
    wait_for(lambda: stream.source.backlog == 0)
    stream.expect("done/00000.png", "done/00001.png")


def test_each_new_content_of_one_name_is_an_image_even_within_one_window(start, incoming):
    stream = start(window={"size": 3})
    for picture in (PICTURES[0], PICTURES[1], PICTURES[1], PICTURES[0]):
        picture.save(incoming / "latest.png")
        stream.run_for()
    stream.expect(*["latest.png"] * 3)
    start().expect(*["latest.png"] * 3)


def test_a_file_that_vanishes_is_counted(start, incoming):
    stream = start()
    PICTURES[0].save(incoming / "a.png")
    (incoming / "a.png").unlink()
    stream.expect(unreadable=["a.png"])


@pytest.mark.parametrize("noticed", [True, False])
def test_a_root_that_is_replaced_counts_nothing_twice(start, incoming, noticed):
    write_digits(incoming, 1)
    stream = start(scan_every="1h")
    stream.expect("00000.png")
    shutil.rmtree(incoming)
    if noticed:
        stream.step()
        assert "cannot watch" in stream.pipeline.report().problem
    write_digits(incoming, 2)
    stream.expect("00000.png", "00001.png")
    write_digits(incoming, 1, start=2)
    stream.expect("00000.png", "00001.png", "00002.png")
    assert stream.pipeline.report().problem is None


def test_a_restart_reads_an_open_window_again_and_no_stored_one(start, incoming):
    paths = write_digits(incoming, 5)
    assert start(window={"size": 3}).pipeline.report().backlog == 2
    start(window={"size": 2}).expect(*(path.name for path in paths))


def test_a_locked_database_loses_nothing(start, incoming, db, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.1)
    with Database(db) as impatient, closing(sqlite3.connect(impatient.name)) as other:
        stream = start(impatient, scan_every="1h")
        other.execute("BEGIN IMMEDIATE")
        write_digits(incoming, 2)
        with pytest.raises(StorageError, match="locked"):
            stream.run_for(30)
        other.rollback()
        stream.expect("00000.png", "00001.png")


@pytest.mark.parametrize(("severities", "paged"), [((1, 0), []), ((1, 0, 1, 1), ["firing"])])
@pytest.mark.parametrize("arrival", ["while stopped", "late"])
def test_a_catch_up_pages_only_for_its_newest_state(
    start, incoming, tmp_path, severities, paged, arrival
):
    settings = {"window": {"size": 200}}
    for number, severity in enumerate(severities):
        for path in write_digits(tmp_path / "backlog", 200, severity, start=200 * number):
            if arrival == "late":
                os.utime(path, (1e9 + int(path.stem),) * 2)
    stream = start(**settings) if arrival == "late" else None
    (tmp_path / "backlog").rename(incoming / "backlog")
    stream = stream or start(**settings)
    stream.expect(*(f"backlog/{index:05}.png" for index in range(200 * len(severities))))
    stream.run_for(catch_up.QUIET_SECONDS if arrival == "late" else 0)
    assert stream.paged() == paged


def test_a_catch_up_that_ends_in_a_short_window_still_pages(start, incoming):
    write_digits(incoming, 250, severity=1)
    stream = start(window={"size": 200})
    stream.run_for()
    assert stream.paged() == ["firing"]


def test_a_backlog_over_the_queues_size_is_counted_and_scored_oldest_first(
    start, incoming, monkeypatch
):
    monkeypatch.setattr(watch, "MAX_QUEUED", 4)
    stream = start(scan_every="1h")
    paths = write_digits(incoming, 15)
    wait_for(lambda: stream.source.backlog == 15)
    monkeypatch.setattr(watch, "QUIET_SECONDS", 0)
    assert len(stream.source.take(99)) == 4
    stream.expect(*(path.name for path in paths))
    assert [key for (key,) in stream.rows(tables.images.c.key)] == [path.name for path in paths]


def test_sampling_counts_each_file_once_as_scored_or_skipped(start, incoming):
    paths = write_digits(incoming, 400)
    settings = {"sample": "25%", "window": {"size": 20, "timeout": 0.1}}
    stream = start(**settings)
    stream.run_until(lambda: stream.totals.scored + stream.totals.skipped == 400)
    assert 60 < stream.totals.scored < 140
    for path in paths:
        os.utime(path)
    again = start(**settings)
    again.run_for()
    assert (again.totals, again.pipeline.report().backlog) == (stream.totals, 0)


@pytest.mark.parametrize(("removed", "stored"), [(False, 0), (True, 3)])
def test_a_stop_stores_an_open_window_only_if_its_files_are_gone(start, incoming, removed, stored):
    paths = write_digits(incoming, 3)
    stream = start(window={"size": 9})
    if removed:
        paths[0].unlink()
    stream.pipeline.finish(30)
    assert stream.totals.scored == stored


def test_a_backlog_that_cannot_be_scored_still_pages(database, incoming, scorer, monkeypatch):
    def away(items):
        raise Unavailable("no workers")

    write_digits(incoming, 3)
    stream = Driver(database, scorer, StreamSettings(watch=incoming, alerts={"no_data": 0.2}))
    monkeypatch.setattr(scorer.measurer, "measure", away)
    with pytest.raises(Unavailable):
        stream.step()

    def paged():
        with suppress(Unavailable):
            stream.step()
        return stream.rows(tables.notifications.c.id)

    wait_for(paged)
    stream.source.close()
    assert [each["rule"] for (each,) in stream.rows(tables.notifications.c.payload)] == ["no_data"]


def test_a_file_that_is_offered_again_while_it_is_measured_counts_once(
    start, incoming, monkeypatch
):
    stream = start(scan_every="1h")
    PICTURES[0].save(incoming / "a.png")
    offers = [wait_for(lambda: stream.source.take(1))] * 3
    monkeypatch.setattr(stream.source, "take", lambda most: offers.pop() if offers else [])
    stream.expect("a.png")


def test_a_store_that_fails_amid_a_long_run_loses_and_doubles_nothing(
    database, scorer, incoming, monkeypatch
):
    paths = write_digits(incoming, 90)
    monkeypatch.setattr(scorer.measurer, "batch_size", 8)
    monkeypatch.setattr(intake, "TAKEN_AT_ONCE", 25)
    stream = Driver(database, scorer, StreamSettings(watch=incoming, window={"size": 30}))

    def refuse(*_):
        raise StorageError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(history, "add_window", refuse)
        with pytest.raises(StorageError):
            stream.step()
    assert stream.pipeline.report().backlog == 90
    stream.expect(*(path.name for path in paths))
    stream.source.close()


@pytest.mark.parametrize(("others_wait", "all_in_one_turn"), [(True, False), (False, True)])
def test_a_turn_goes_on_only_while_no_other_stream_waits(
    database, scorer, incoming, monkeypatch, others_wait, all_in_one_turn
):
    write_digits(incoming, 24)
    monkeypatch.setattr(scorer.measurer, "batch_size", 8)
    monkeypatch.setattr(intake, "TURN_SECONDS", 0)
    monkeypatch.setattr(intake, "LONE_TURN_SECONDS", 3600)
    settings = StreamSettings(watch=incoming, window={"size": 24, "timeout": 0.001})
    stream = Driver(database, scorer, settings)
    stream.source.maintain()
    stream.pipeline.step(lambda: others_wait)
    assert (stream.totals.scored == 24) == all_in_one_turn
    stream.step()
    stream.source.close()
    assert [window.images for window in stream.windows()] == [24]
