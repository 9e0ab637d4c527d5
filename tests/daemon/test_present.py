"""Gauges and alerts follow what the stream shows now."""

import os
import time
from dataclasses import replace

import pytest
from sqlalchemy import update

from monitor.config.settings import StreamSettings
from monitor.daemon import intake, silence
from monitor.imaging import decode_batch, loading
from storage import tables
from tests.driver import Driver
from tests.helpers import write_digits

MONTH = 30 * 86400


@pytest.fixture
def start(database, scorer, incoming):
    drivers = []

    def start(**settings):
        settings = StreamSettings(**{"watch": incoming, "window": {"size": 100}} | settings)
        drivers.append(Driver(database, scorer, settings))
        drivers[-1].step()
        return drivers[-1]

    yield start
    for each in drivers:
        each.source.close()


@pytest.fixture
def drop(tmp_path, incoming):
    """Moves digits in, with a time that `dated` makes of each one's number."""

    def drop(first, count, severity=0, dated=None):
        for path in write_digits(tmp_path / "next", count, severity, first):
            if dated:
                os.utime(path, (dated(int(path.stem)),) * 2)
        (tmp_path / "next").rename(incoming / str(first))

    return drop


def a_month_ago(number):
    return time.time() - MONTH + number


def scored(stream, count):
    stream.run_until(lambda: stream.totals.scored == count)
    return stream.pipeline.report().snapshot


def rules_paged(stream):
    return [(x["rule"], x["status"]) for (x,) in stream.rows(tables.notifications.c.payload)]


@pytest.mark.parametrize("restart", [False, True])
def test_old_healthy_files_resolve_nothing_and_move_no_gauge(start, drop, restart):
    stream = start()
    drop(0, 100, severity=1)
    before = scored(stream, 100)
    drop(100, 200, dated=a_month_ago)
    stream = start() if restart else stream
    after = scored(stream, 300)
    stream.run_for()
    assert stream.paged() == ["firing"]
    assert replace(after, stream=before.stream) == before
    late = [each for each in stream.windows() if each.late]
    assert [each.estimated_accuracy > 0.85 for each in late] == [True, True]


def test_old_files_get_windows_of_their_own_beside_a_live_camera(start, drop):
    stream = start()
    for turn in range(4):
        drop(1000 + 25 * turn, 25)
        stream.run_until(lambda: stream.pipeline.report().backlog or stream.totals.scored == 400)
        drop(100 * turn, 100, severity=turn % 2, dated=a_month_ago)
        scored(stream, 100 * (turn + 1) + 100 * (turn == 3))
    assert rules_paged(stream) == []
    assert [(x.late, x.images) for x in stream.windows()] == [(True, 100)] * 4 + [(False, 100)]


def test_a_camera_whose_clock_says_1970_pages_at_once_with_todays_date(start, drop):
    stream, began = start(), time.time()
    drop(0, 100, severity=1, dated=float)
    assert scored(stream, 100).alerts["accuracy_drop"].since >= began - 1
    assert stream.paged() == ["firing"]


def test_a_restart_does_not_reset_no_data_and_late_files_do_not_either(
    start, drop, database, monkeypatch
):
    drop(0, 100)
    scored(start(), 100)
    with database.writing() as connection:
        connection.execute(update(tables.windows).values(scored_at=time.time() - 12 * 3600))
    stream = start()
    stream.run_for()
    assert rules_paged(stream) == []
    monkeypatch.setattr(silence, "GRACE_SECONDS", 0.1)
    stream.run_until(lambda: rules_paged(stream))
    drop(100, 100, dated=a_month_ago)
    state = scored(stream, 200).alerts["no_data"]
    assert (state.firing, state.since) == (True, pytest.approx(time.time() - 12 * 3600, abs=600))
    drop(200, 100)
    scored(stream, 300)
    assert rules_paged(stream) == [("no_data", "firing"), ("no_data", "resolved")]


def test_a_slow_camera_gets_an_estimate(start, drop):
    stream = start(window={"timeout": 0.05})
    for first in range(0, 30, 10):
        drop(first, 10)
        stream.run_for()
    assert scored(stream, 30).last_estimate.images == 30


def test_an_idle_stream_rests_only_until_its_next_deadline(start, drop):
    stream = start(window={"timeout": 20}, alerts={"no_data": 25})
    stream.step()
    now = time.monotonic()
    assert [stream.pipeline.is_due(now + after) for after in (3, 26)] == [False, True]
    stream = start(window={"timeout": 20})
    drop(0, 30)
    stream.run_until(lambda: stream.pipeline.report().backlog == 30 and not stream.source.backlog)
    now = time.monotonic()
    assert [stream.pipeline.is_due(now + after) for after in (3, 21)] == [False, True]


def test_slow_images_end_a_turn_within_their_batch_and_none_is_decoded_twice(
    start, drop, monkeypatch
):
    decoded = []

    def slowly(images, *others, real=loading.decode_in_child):
        decoded.extend(images[:3])
        return real(images[:3], *others)

    stream = start(window={"size": 40})
    monkeypatch.setattr(loading, "decode_in_child", slowly)
    monkeypatch.setattr(intake, "TURN_SECONDS", 0)
    monkeypatch.setattr(intake, "DRAIN_SECONDS", 0)
    drop(0, 40)
    turns = 0
    while not stream.totals.scored:
        stream.source.maintain()
        turns += stream.pipeline.step()
    assert turns >= 40 // 3
    assert sorted(decoded) == sorted(set(decoded))
    stream.expect(*(f"0/{number:05}.png" for number in range(40)))


def test_a_decoder_stops_when_its_time_is_up(monkeypatch):
    monkeypatch.setattr(decode_batch, "BATCH_SECONDS", -1)
    assert list(decode_batch.while_in_time([b"a", b"b"])) == [b"a"]
