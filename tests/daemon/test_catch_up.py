from monitor.daemon.catch_up import CatchUp
from tests.helpers import window_result

DAY = 86400


def holds(catch_up, *windows, backlog=500):
    """After each window, given as when its images were made and when it was scored."""
    held = []
    for made, scored in windows:
        catch_up.saw_window(window_result(last_image_at=made, scored_at=scored), backlog)
        held.append(catch_up.active)
    return held


def started(backlog=0):
    catch_up = CatchUp()
    catch_up.found_backlog(backlog)
    return catch_up


def test_nothing_pages_before_the_first_scan():
    catch_up = CatchUp()
    catch_up.saw_turn(0, idle=True)
    assert catch_up.active


def test_only_the_last_window_of_the_starting_backlog_pages():
    assert holds(started(1500), *[(0, 1)] * 4, backlog=9000) == [True, True, False, False]


def test_old_files_that_are_copied_in_page_once_the_copying_stops():
    catch_up = started()
    assert holds(catch_up, (0, DAY), (3600, DAY + 2), (7200, DAY + 4)) == [True] * 3
    catch_up.saw_turn(100, idle=False)
    catch_up.saw_turn(101, idle=True)
    assert catch_up.active
    catch_up.saw_turn(106, idle=True)
    assert not catch_up.active


def test_a_camera_with_a_slow_clock_still_pages():
    assert holds(started(), (0, DAY), (60, DAY + 60), (120, DAY + 120)) == [True, False, False]


def test_a_clock_that_is_known_to_be_slow_holds_nothing_back():
    catch_up = started()
    catch_up.saw_window(window_result(last_image_at=0, scored_at=DAY), 900, clock_lag=DAY)
    assert not catch_up.active
