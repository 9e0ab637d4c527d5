"""The ledger forgets the files that have left a watched folder, and no others."""

import os
import time

import pytest
from sqlalchemy import select

from monitor.sources.files import file_item
from monitor.sources.item import SentItem
from monitor.sources.live import gone_files, pacing
from monitor.sources.live.base import StreamContext
from monitor.sources.live.watch import DirectorySource
from monitor.windows.ledger import Ledger
from storage import history, ledger, tables

WEEK = 3
"""In roll calls."""
FILES = ["a.png", "b.png", "day/c.png", os.fsdecode(b"caf\xe9.png")]


@pytest.fixture
def db(either_db):
    return either_db


class Folder:
    """A watched folder whose files have all been counted. Each scan is a roll call."""

    def __init__(self, database, path):
        self.database, self.path, self.source = database, path, None
        with database.writing() as connection:
            self.stream = history.ensure_stream(connection, "m", "s")
        self.ledger = Ledger(database, self.stream)
        self.away = path.with_name("away")
        for folder in (path, self.away):
            (folder / "day").mkdir(parents=True)
        for name in FILES:
            (path / name).write_bytes(b"image")
        self.ledger.leave_out([file_item(f"{path}/{name}", name) for name in FILES])
        self.restart()

    def restart(self):
        if self.source:
            self.source.close()
        context = StreamContext(self.database, self.stream, self.ledger.unknown)
        self.source = DirectorySource(self.path, 1e-9, context)

    def scan(self, times=1):
        for _ in range(times):
            self.source.maintain()

    def remove(self, *names):
        for name in names:
            (self.path / name).rename(self.away / name)

    def restore(self, *names):
        for name in names:
            (self.away / name).rename(self.path / name)

    def remembered(self, stream=None):
        with self.database.reading() as connection:
            return set(ledger.look_up(connection, stream or self.stream, [*FILES, "posted"]))


@pytest.fixture
def folder(database, incoming, monkeypatch):
    monkeypatch.setattr(gone_files, "ROLL_CALL_SECONDS", 0)
    monkeypatch.setattr(gone_files, "ROLL_CALLS_TO_FORGET", WEEK)
    monkeypatch.setattr(gone_files, "ROWS_AT_ONCE", 3)
    monkeypatch.setattr(pacing.SCANS, "period", lambda *_: 0)
    folder = Folder(database, incoming)
    yield folder
    folder.source.close()


def test_only_this_historys_missing_files_are_forgotten_and_only_after_a_week(folder, database):
    with database.writing() as connection:
        backfill = history.ensure_stream(connection, "m", "s", "a bundle")
    Ledger(database, backfill).leave_out([file_item(f"{folder.path}/a.png", "a.png")])
    folder.ledger.leave_out([SentItem("posted", 0)])
    folder.remove("a.png", "day/c.png")
    folder.scan()
    folder.restart()
    folder.scan(WEEK)
    assert folder.remembered() == {*FILES, "posted"}
    folder.scan()
    assert folder.remembered() == {"b.png", FILES[3], "posted"}
    assert folder.remembered(backfill) == {"a.png"}


def test_a_file_that_comes_back_is_not_new_and_gets_a_whole_week_again(folder, database):
    folder.remove("a.png")
    folder.scan(WEEK - 1)
    folder.restore("a.png")
    folder.scan()
    with database.reading() as connection:
        assert set(connection.scalars(select(tables.ledger.c.forget_at))) == {None}
    assert folder.ledger.new([file_item(f"{folder.path}/a.png", "a.png")]) == []
    folder.remove("a.png")
    folder.scan(WEEK + 1)
    assert folder.remembered() == set(FILES)


def test_a_month_with_the_daemon_off_forgets_nothing(folder, database):
    folder.remove("a.png")
    folder.scan()
    with database.writing() as connection:
        ledger.forget(connection, time.time() + 30 * 86400, most=99)
    folder.restart()
    folder.scan()
    assert folder.remembered() == set(FILES)


@pytest.mark.parametrize("fault", ["empty", "missing", "unreadable"])
def test_a_folder_that_is_away_forgets_nothing(folder, fault):
    if fault == "missing":
        folder.path.rename(folder.away / "all")
    elif fault == "empty":
        folder.remove(*FILES)
    else:
        folder.remove("day/c.png")
        # Permissions do not stop root, but a path that is too long does.
        handle = os.open(folder.path, os.O_RDONLY)
        for _ in range(17):
            os.mkdir("x" * 255, dir_fd=handle)
            handle, parent = os.open("x" * 255, os.O_RDONLY, dir_fd=handle), handle
            os.close(parent)
        os.close(handle)
    folder.scan(3 * WEEK)
    assert bool(folder.source.problem) == (fault != "empty")
    assert folder.remembered() == set(FILES)


def test_a_folder_whose_files_are_removed_as_soon_as_they_are_read_forgets_too(folder):
    folder.remove(*FILES)
    for number in range(WEEK + 2):
        folder.ledger.leave_out([file_item(f"{folder.path}/{number}.png", f"{number}.png")])
        folder.scan()
    assert folder.remembered() == set()
