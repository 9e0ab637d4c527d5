import os
import re
import shutil
from dataclasses import replace

import pytest
from sqlalchemy import func, select

from monitor.backfill.dating import Dating
from monitor.backfill.summary import summarise
from monitor.config.alert_rules import policy_for
from monitor.config.settings import StreamSettings
from monitor.windows.scorer import Scorer
from storage import history, tables
from tests.driver import backfill
from tests.helpers import figures, json_lines, monitor, window_result, write_digits

NEW_YEAR_2020 = 1_577_836_800


@pytest.fixture
def archive(tmp_path):
    """Two days of 100 images a minute apart. The later day is degraded, and first by name."""
    for day, name in enumerate(("wednesday", "thursday")):
        for minute, path in enumerate(write_digits(tmp_path / "archive" / name, 100, severity=day)):
            os.utime(path, (NEW_YEAR_2020 + 86400 * day + 60 * minute,) * 2)
    return tmp_path / "archive"


@pytest.fixture
def run(database, scorer, archive):
    def run(scorer=scorer, **window):
        (added,) = backfill(database, scorer, archive, window=window)
        return added.windows, added.scored, added.left_out["done before"]

    return run


def test_windows_carry_the_images_time_and_a_second_run_adds_nothing(bundle, db, database, archive):
    command = ("backfill", "--bundle", bundle, "--db", db, "--window", 100)
    done = monitor(*command, archive)
    assert "200/200" in done.stderr
    assert re.search(
        r"accuracy_drop +2020-01-02T00:00:00Z +2020-01-02T01:39:00Z +still", done.stdout
    )
    assert "Added 0 windows" in monitor(*command, ".", cwd=archive / "thursday").stdout
    first, second = json_lines("export", "--db", db)
    assert (first["first_image_at"], first["last_image_at"]) == (
        "2020-01-01T00:00:00Z",
        "2020-01-01T01:39:00Z",
    )
    assert second["estimated_accuracy"] < first["estimated_accuracy"] - 0.2
    with database.reading() as connection:
        for table in (tables.notifications, tables.alert_states):
            assert connection.scalar(select(func.count()).select_from(table)) == 0


def test_an_interrupted_run_resumes(run, scorer, monkeypatch):
    scores = [scorer.score, scorer.score]
    with monkeypatch.context() as patch:
        patch.setattr(scorer, "score", lambda *given: scores.pop()(*given))
        with pytest.raises(IndexError):
            run(size=60)
    assert run(size=60) == (2, 80, 120)


def test_an_archive_that_grew_or_was_restored_adds_only_what_is_new(run, archive, tmp_path):
    run()
    shutil.copytree(archive.rename(tmp_path / "tape"), archive, copy_function=shutil.copy)
    write_digits(archive / "friday", 10)
    assert run() == (1, 10, 200)


def test_another_bundle_keeps_both_histories(run, scorer, database):
    run()
    assert run(Scorer(replace(scorer.bundle, id="other"))) == (1, 200, 0)
    with database.reading() as connection:
        assert [stream.scored for stream in history.list_streams(connection)] == [200, 200]


@pytest.mark.parametrize(
    ("window", "sizes"),
    [({"by": "folder"}, [100, 100]), ({"by": "time", "every": "1h"}, [60, 40, 60, 40])],
)
def test_windows_by_folder_and_by_time(run, database, window, sizes):
    run(**window)
    with database.reading() as connection:
        (stream,) = history.list_streams(connection)
        assert [each.images for each in history.all_windows(connection, stream)] == sizes


def test_a_time_range_is_half_open_and_a_wider_one_adds_the_rest(database, scorer, archive):
    hour = Dating(since=NEW_YEAR_2020 + 600, until=NEW_YEAR_2020 + 4200)
    (added,) = backfill(database, scorer, archive, dating=hour)
    assert (added.scored, added.left_out) == (60, {"outside the time range": 140})
    (added,) = backfill(database, scorer, archive)
    assert (added.scored, added.left_out) == (140, {"done before": 60})


def test_a_larger_sample_adds_to_a_smaller_one(database, scorer, archive):
    (first,) = backfill(database, scorer, archive, sample=0.3)
    assert 30 < first.scored < 90
    assert first.left_out == {"skipped by sampling": 200 - first.scored}
    assert backfill(database, scorer, archive)[0].stream.scored == 200


def test_subfolders_become_streams_and_overlapping_paths_count_once(database, scorer, archive):
    write_digits(archive, 3)
    runs = backfill(database, scorer, archive, archive / ".", subfolders=True)
    scored = {added.stream.stream: added.scored for added in runs}
    assert scored == {"s": 3, "thursday": 100, "wednesday": 100}


def test_it_runs_beside_a_live_daemon(either_db, start_daemon, bundle, incoming, sample):
    shared = ("--bundle", bundle, "--db", either_db, "--window", 100)
    daemon = start_daemon(*shared, "--watch", incoming)
    write_digits(incoming, 100)
    monitor("backfill", *shared, sample.folder)
    write_digits(incoming, 100, start=100)
    daemon.wait_for_scored(200)
    windows = json_lines("export", *shared[2:4])
    assert figures(each for each in windows if each["origin"] == "backfill") == sample.figures
    assert daemon.metric("alert_firing", rule="accuracy_drop") == 0


def test_the_summary_replays_the_rules_on_the_images_clock():
    starts, estimates = (0, 100, 200, 300, 90_000), (0.95, 0.6, 0.5, 0.95, 0.95)
    windows = (
        window_result(estimate, first_image_at=start, last_image_at=start + 99)
        for start, estimate in zip(starts, estimates, strict=True)
    )
    summary = summarise(windows, policy_for(StreamSettings()))
    assert [tuple(vars(each).values()) for each in summary.episodes] == [
        ("accuracy_drop", 100, 199, 399, 0.5, ()),
        ("no_data", 399, 3999, 90_099, None, ()),
    ]
    assert "accuracy 79.0%" in str(summary)


def replayed(*windows):
    timed = (
        replace(each, first_image_at=100 * at, last_image_at=100 * at + 99)
        for at, each in enumerate(windows)
    )
    return summarise(timed, policy_for(StreamSettings()))


def test_the_summary_lists_unverified_and_leaves_unknown_windows_out_of_its_figures():
    wide = window_result(0.85, reach=0.12, images_changed=True)
    covered = window_result(0.1, lower=0, upper=1, out_of_range=True)
    stuck = window_result(1, lower=0, upper=1, distinct_images=1)
    summary = replayed(wide, wide, covered, stuck, window_result(0.94))
    assert [tuple(vars(each).values()) for each in summary.episodes] == [
        ("unverified", 0, 199, 499, 0.85, ()),
        ("out_of_range", 200, 299, 399, None, ()),
        ("frozen_feed", 300, 399, 499, None, ()),
    ]
    for part in ("accuracy 88.0%", "Lowest: 85.0%", "out of range or frozen: 2 of"):
        assert part in str(summary)
    assert re.search(r"accuracy unknown.*out_of_range", str(replayed(covered)), re.S)
