"""Periodic jobs on the real scheduler, with the wall clock set back and forth."""

import time
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
from apscheduler.schedulers import base

from monitor.daemon import clock, jobs
from monitor.daemon.jobs import Job, run_jobs
from tests.helpers import wait_for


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
    with run_jobs(both, []) as schedule:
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
    with run_jobs([Job("camera", 0.01, block), Job("scan", 0.01, lambda: others.append(1))], []):
        try:
            wait_for(lambda: blocked and len(others) >= 20)
            assert blocked == [1]
        finally:
            stopping = True
