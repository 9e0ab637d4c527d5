"""Which images show the present, on a made-up clock."""

import pytest

from monitor.sources.item import Item
from monitor.windows.lateness import Lateness
from tests.helpers import window_result

NOW, HOUR, DAY = 1_800_000_000, 3600, 86400
MONTH_AGO = NOW - 30 * DAY


def lates(lateness, *arrivals):
    """Each arrival is the image's own time, and the seconds after NOW at which it comes."""
    items = [Item("", made, touched_at=NOW + after) for made, after in arrivals]
    for item in items:
        lateness.mark([item], item.touched_at)
    return [item.late for item in items]


@pytest.fixture
def lateness():
    return Lateness(window_result(last_image_at=NOW - 1, scored_at=NOW))


@pytest.mark.parametrize("step", [0, 1, 60, -1])
@pytest.mark.parametrize("per_second", [10, 1000])
def test_copied_files_stay_late_however_long_the_copy_takes(lateness, step, per_second):
    copies = [(MONTH_AGO + step * i, i / per_second) for i in range(5000)]
    assert all(lates(lateness, *copies))


def test_a_slightly_older_image_and_those_from_while_the_daemon_was_off_are_not_late(lateness):
    assert lates(lateness, (NOW - 600, 1), (NOW + DAY, 30 * DAY)) == [False, False]


@pytest.mark.parametrize("behind", [HOUR, 9000 * DAY])
@pytest.mark.parametrize("every", [0.5, 60])
def test_a_camera_whose_clock_is_set_back_is_live_again_in_a_quarter_of_an_hour(
    lateness, behind, every
):
    marks = lates(lateness, *((int(NOW - behind + every * i), every * i) for i in range(2000)))
    assert marks.index(False) * every == 900
    assert not any(marks[marks.index(False) :])
    assert lateness.clock_lag == pytest.approx(behind, abs=1)


def test_a_clock_that_was_always_wrong_is_known_within_seconds():
    lateness = Lateness(None)
    assert not any(lates(lateness, *((MONTH_AGO + i, i) for i in range(10))))
    assert lateness.clock_lag == 30 * DAY


def test_old_files_that_come_at_a_cameras_pace_beside_a_live_camera_are_late(lateness):
    both = [(start + i, i) for i in range(100) for start in (NOW, MONTH_AGO)]
    assert lates(lateness, *both) == [False, True] * 100


@pytest.mark.parametrize("made_at", [0, 5000, 315_532_800])
def test_an_image_from_a_clock_that_was_never_set_is_dated_by_its_arrival(lateness, made_at):
    lateness.mark([item := Item("", made_at)], NOW + 5)
    assert (item.late, item.made_at) == (False, NOW + 5)


def test_a_stream_that_has_only_seen_old_files_takes_them_in_any_order():
    assert not any(lates(Lateness(None), (MONTH_AGO, 0), (MONTH_AGO - 2 * DAY, 1)))


def test_our_own_clock_being_set_back_makes_nothing_late(lateness):
    assert lates(lateness, (NOW - 400 * DAY, -400 * DAY)) == [False]
