from monitor.config.settings import WindowSettings
from monitor.imaging.loading import Reading
from monitor.sources.item import Item
from monitor.windows.window import Measured
from monitor.windows.windower import Windower, split_into_windows


def image(made_at=0, folder="", readable=True):
    return Measured(Reading(Item("key", made_at, folder)), object() if readable else None)


def sizes(windows):
    return [(len(window.scored), len(window.unreadable)) for window in windows]


def nothing_coming(folder):
    return False


def test_a_window_by_count_holds_that_many_readable_images():
    images = [image(), image(readable=False), image(), image()]
    assert sizes(split_into_windows(images, WindowSettings(size=2))) == [(2, 1), (1, 0)]


def test_a_feed_of_broken_files_closes_windows_too():
    images = [image(readable=False) for _ in range(100)]
    assert sizes(split_into_windows(images, WindowSettings(size=50))) == [(0, 50), (0, 50)]


def test_a_short_window_times_out_unless_scoring_is_behind():
    windower = Windower(WindowSettings(size=10, timeout=60))
    windower.add(image(), now=100)
    windower.add(image(), now=150)
    assert windower.expire(159, nothing_coming) == []
    assert windower.expire(160, lambda folder: True) == []
    assert sizes(windower.expire(160, nothing_coming)) == [(2, 0)]
    assert windower.expire(999, nothing_coming) == []


def test_windows_by_time_follow_the_images_own_time():
    images = [image(made_at) for made_at in (0, 59, 60, 61, 58, 500)]
    windows = split_into_windows(images, WindowSettings(by="time", every=60))
    assert sizes(windows) == [(2, 0), (3, 0), (1, 0)]


def test_a_straggler_joins_the_next_period():
    windower = Windower(WindowSettings(by="time", every=60))
    windower.add(image(10))
    assert sizes(windower.end_periods(61)) == [(1, 0)]
    assert windower.add(image(59)) + windower.add(image(61)) == []
    assert windower.end_periods(62) == []
    assert sizes(windower.end_periods(121)) == [(2, 0)]


def test_a_window_that_was_emptied_is_never_closed():
    windower = Windower(WindowSettings(by="time", every=60))
    windower.add(image(59, readable=False))
    windower.open_windows[0].unreadable.clear()
    assert windower.add(image(61)) == []


def test_folders_that_fill_together_close_apart():
    windower = Windower(WindowSettings(by="folder", settle=10))
    for now, folder in enumerate("abab"):
        windower.add(image(folder=folder), now)
    (first,) = windower.expire(12, nothing_coming)
    (second,) = windower.expire(13, nothing_coming)
    assert [(each.folder, len(each)) for each in (first, second)] == [("a", 2), ("b", 2)]


def test_a_trickle_is_carried_past_its_timeout_until_it_gives_an_estimate():
    windower = Windower(WindowSettings(timeout=60), carry=True)
    for minute in range(29):
        assert (
            windower.add(image(), 60 * minute) + windower.expire(60 * minute, nothing_coming) == []
        )
    windower.add(image(), 1800)
    assert sizes(windower.expire(1800, nothing_coming)) == [(30, 0)]


def test_small_periods_are_joined_until_they_give_an_estimate():
    windower, closed = Windower(WindowSettings(by="time", every=60), carry=True), []
    for second in range(0, 1200, 15):
        closed += windower.end_periods(second) if second % 120 == 0 else []
        closed += windower.add(image(second))
    assert sizes(closed) == [(32, 0), (32, 0)]


def test_nothing_is_carried_for_ever_and_broken_files_not_at_all():
    windower = Windower(WindowSettings(timeout=60), carry=True)
    windower.add(image())
    assert windower.expire(6 * 86400, nothing_coming) == []
    assert sizes(windower.expire(7 * 86400, nothing_coming)) == [(1, 0)]
    for readable in (True, False, False):
        windower.add(image(readable=readable))
    assert sizes(windower.expire(60, nothing_coming)) == [(1, 2)]
