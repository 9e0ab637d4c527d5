"""A window that is out of range or frozen is in no average, and never reads as a figure."""

import math
import random

import pytest

from monitor.labels.drawing import draw
from monitor.labels.results import update_results
from monitor.reporting.tables import describe_window
from storage import browsing, history, labels
from storage.database import Database
from storage.records import ImageResult
from tests.helpers import json_lines, monitor, window_result

KNOWN = window_result(0.8, images=40, last_image_at=1, first_image_at=0)
UNKNOWN = {"images": 40, "lower": 0, "upper": 1}
COVERED = window_result(0.1, out_of_range=True, last_image_at=2, first_image_at=1, **UNKNOWN)
STUCK = window_result(0.987, distinct_images=1, last_image_at=9, first_image_at=8, **UNKNOWN)


def store(database, *windows):
    rows = [ImageResult(str(number), 0, "cat", 0.9) for number in range(40)]
    with database.writing() as connection:
        stream = history.ensure_stream(connection, "m", "s")
        for each in windows:
            history.add_window(connection, stream, each, rows)
    return stream


def test_a_series_counts_unknown_windows_apart(either_db):
    with Database(either_db) as database:
        stream = store(database, KNOWN, COVERED, STUCK)
        with database.reading() as connection:
            mixed, blind = browsing.series(connection, stream.id, (0, 20), 4)
            lowest, unknown = (
                [each.result for each in browsing.between(connection, stream.id, (0, 10), 9, order)]
                for order in ("lowest", "unknown")
            )
    names = ("windows", "unknown", "estimate", "lowest", "lower", "upper")
    assert [mixed[name] for name in names] == pytest.approx([1, 1, 0.8, 0.8, 0.78, 0.82])
    assert [blind[name] for name in names] == [0, 1, None, None, None, None]
    assert (lowest, unknown) == ([KNOWN], [STUCK, COVERED])


@pytest.mark.parametrize(("since", "images", "estimate"), [(0, 120, 0.8), (2, 80, None)])
def test_unknown_windows_can_be_labelled_and_are_not_in_the_samples_estimate(
    either_db, since, images, estimate
):
    with Database(either_db) as database:
        stream = store(database, KNOWN, COVERED, STUCK)
        drawn = draw(database, stream, 500, (since, math.inf), random.Random(0))
        with database.writing() as connection:
            labels.save(connection, [each._replace(label="cat") for each in drawn])
            (result,) = update_results(connection, stream.id).values()
    assert (result.sampled, result.unknown_images, result.combined_accuracy) == (images, 80, 1)
    assert result.estimated_accuracy == pytest.approx(estimate)


def test_status_and_the_log_give_no_figure_for_a_stuck_frame(database, db):
    store(database, KNOWN, STUCK)
    for text in (monitor("status", "--db", db).stdout, describe_window(STUCK)):
        assert "unknown (frozen)" in text
        assert "98.7" not in text
    (shown,) = json_lines("status", "--db", db, "--json")
    assert (shown["unknown"], shown["latest"]["estimated_accuracy"]) == ("frozen", 0.987)
