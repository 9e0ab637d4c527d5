"""Periodic jobs on the real scheduler, with the wall clock set back and forth."""

import threading
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
from apscheduler.schedulers import base

from monitor.daemon import clock, jobs, upkeep
from monitor.daemon.jobs import Job, Schedule
from monitor.daemon.upkeep import Upkeep
from monitor.sources.live.base import Source
from tests.helpers import wait_for


@contextmanager
def run_jobs(*all_jobs):
    schedule = Schedule()
    for job in all_jobs:
        schedule.add(job)
    try:
        yield schedule
    finally:
        schedule.stop()


@pytest.fixture
def wall(monkeypatch):
    """The wall clock of the scheduler and its owner. Set `days` to move it."""
    wall = SimpleNamespace(days=0, monotonic=time.monotonic)
    wall.time = lambda: time.time() + wall.days * 86400

    class Moved(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(days=wall.days)

    monkeypatch.setattr(clock, "time", wall)
    for module in (base, jobs):
        monkeypatch.setattr(module, "datetime", Moved)
    return wall


@pytest.mark.parametrize("days", [-400, 400])
def test_jobs_go_on_after_the_clock_jumps(wall, days):
    often, seldom = [], []
    both = [
        Job("often", 0.02, lambda: often.append(wall.days)),
        Job("seldom", 3600, lambda: seldom.append(wall.days)),
    ]
    with run_jobs(*both) as schedule:
        wait_for(lambda: often and seldom)
        wall.days = days
        schedule.follow_the_clock()
        wait_for(lambda: often.count(days) >= 5 and days in seldom)


def test_a_job_that_blocks_holds_up_no_other_and_never_runs_twice_at_once():
    blocked, others = [], []

    def block():
        blocked.append(1)
        wait_for(lambda: stopping)

    stopping = False
    with run_jobs(Job("camera", 0.01, block), Job("scan", 0.01, lambda: others.append(1))):
        try:
            wait_for(lambda: blocked and len(others) >= 20)
            assert blocked == [1]
        finally:
            stopping = True


def test_a_job_that_hangs_or_fails_is_a_problem_until_it_works():
    release, faults = threading.Event(), [KeyError("s3cret")]

    def work():
        release.wait()
        if faults:
            raise faults[0]

    job = Job("the mount", 600, work, patience=0.01)
    with run_jobs(job):
        try:
            wait_for(lambda: job.problem == "the mount has hung for over 0.01 s")
        finally:
            release.set()
        wait_for(lambda: job.problem == "the mount failed: KeyError")
        faults.clear()
        wait_for(lambda: job.problem is None)


class Folder(Source):
    has_own_thread, backlog = False, 0

    def __init__(self, mount):
        self.mount, self.scans, self.closed = mount, 0, False

    def __str__(self):
        return "a folder"

    def take(self, most):
        return []

    def maintain(self):
        self.scans += 1
        self.mount.wait()

    def close(self):
        self.closed = True


def test_sources_on_a_dead_mount_hold_up_no_other_and_close_when_it_returns(monkeypatch):
    monkeypatch.setattr(upkeep, "HUNG_SECONDS", 0.05)
    dead, alive, keeper = threading.Event(), threading.Event(), Upkeep()
    alive.set()
    *hung, local = [Folder(mount) for mount in (dead, dead, dead, alive)]
    for source in (*hung, local):
        keeper.add(source)
    try:
        wait_for(lambda: keeper.tick() or (local.scans > 5 and len(keeper.problems) == 3))
        assert set(keeper.problems) == {"a folder has hung for over 0.05 s"}
        assert [each.scans for each in hung] == [1, 1, 1]
        closing = keeper.remove(hung[0])
        keeper.remove(local).result(30)
        assert (local.closed, hung[0].closed) == (True, False)
    finally:
        dead.set()
    closing.result(30)
    assert hung[0].closed
