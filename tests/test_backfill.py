import os
import shutil
from dataclasses import replace

import pytest
from sqlalchemy import func, select

from monitor.backfill import Added, backfill
from monitor.scorer import Scorer
from monitor.settings import WindowSettings
from monitor.sources.files import list_images
from storage import history, tables
from tests.helpers import json_lines, monitor, write_digits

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
        items = list_images([archive], absolute=True)
        return backfill(database, scorer, ("m", "s"), items, WindowSettings(**window))

    return run


def test_windows_carry_the_images_time_and_a_second_run_adds_nothing(bundle, db, database, archive):
    command = ("backfill", "--bundle", bundle, "--db", db, "--window", 100)
    assert "200/200" in monitor(*command, archive).stderr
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
    scores = iter([scorer.score, scorer.score])
    with monkeypatch.context() as patch:
        patch.setattr(scorer, "score", lambda window: next(scores)(window))
        with pytest.raises(StopIteration):
            run(size=60)
    assert run(size=60) == Added(windows=2, scored=80, unreadable=0, already_done=120)


def test_an_archive_that_grew_or_was_restored_adds_only_what_is_new(run, archive, tmp_path):
    run()
    shutil.copytree(archive.rename(tmp_path / "tape"), archive, copy_function=shutil.copy)
    write_digits(archive / "friday", 10)
    assert run() == Added(windows=1, scored=10, unreadable=0, already_done=200)


def test_another_bundle_keeps_both_histories(run, scorer, database):
    run()
    assert run(Scorer(replace(scorer.bundle, id="other"))).scored == 200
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
