"""What must hold of windows and alerts, whatever comes. EXAMPLES=2000 makes it a long run."""

import os
from collections import Counter
from itertools import cycle, islice

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from alerts import rules
from alerts.rules import Observation
from alerts.transitions import Policy, announce
from monitor.config.settings import MIN_IMAGES, WindowSettings
from monitor.imaging.loading import Reading
from monitor.sources.item import Item
from monitor.windows.window import Measured
from monitor.windows.windower import Windower, split_into_windows
from storage.records import why_unknown
from tests.helpers import window_result

EXAMPLES = int(os.environ.get("EXAMPLES", 100))
UNTIMED = {"deadline": None, "suppress_health_check": [HealthCheck.too_slow]}
seeded = settings(max_examples=EXAMPLES, derandomize=True, **UNTIMED)

EVERY = 60
times = st.integers(0, 10 * EVERY)
arrivals = st.tuples(times, st.sampled_from("abc"), st.booleans())
"""An image's own time, its folder, and whether it is readable."""
ticks = st.tuples(times, st.booleans())
"""The wall clock, which may jump, and whether scoring is behind."""
events = st.lists(arrivals | ticks, max_size=60)


def window_settings(by=("count", "time", "folder")):
    fixed = {"timeout": st.just(5), "every": st.just(EVERY), "settle": st.just(3)}
    return st.builds(WindowSettings, by=st.sampled_from(by), size=st.integers(1, 8), **fixed)


def image(number, made_at, folder="", readable=True):
    return Measured(Reading(Item(str(number), made_at, folder)), object() if readable else None)


def numbers(images):
    return [int(each.reading.item.key) for each in images]


def replay(chosen, events):
    """One event a second. Returns the windows that closed, and those that are still open."""
    windower, closed = Windower(chosen), []
    for now, event in enumerate(events):
        if len(event) == 3:
            closed += windower.add(image(now, *event), now)
        else:
            clock, behind = event
            closed += windower.expire(now, lambda _: behind)  # noqa: B023
            closed += windower.end_periods(clock) if chosen.by == "time" else []
    return closed, windower.flush()


@seeded
@given(window_settings(), events)
def test_every_image_is_in_one_window_in_its_order_of_arrival(chosen, events):
    closed, still_open = replay(chosen, events)
    windows = closed + still_open
    placed = Counter(n for each in windows for n in numbers(each.scored + each.unreadable))
    assert placed == Counter(now for now, event in enumerate(events) if len(event) == 3)
    for window in windows:
        assert len(window) > 0
        assert numbers(window.scored) == sorted(numbers(window.scored))
        assert chosen.by != "count" or len(window.scored) <= chosen.size
        folders = {reading.item.folder for reading in window.readings}
        assert chosen.by != "folder" or folders == {window.folder}


@seeded
@given(st.integers(1, 40), st.lists(st.booleans(), max_size=150))
def test_only_the_last_window_by_count_is_short(size, readable):
    images = (image(number, 0, "", each) for number, each in enumerate(readable))
    for window in list(split_into_windows(images, WindowSettings(size=size)))[:-1]:
        assert len(window.scored) == size or len(window.unreadable) == max(size, MIN_IMAGES)


@seeded
@given(st.lists(times))
def test_images_in_time_order_make_one_window_a_period(moments):
    images = [image(0, each) for each in sorted(moments)]
    windows = split_into_windows(images, WindowSettings(by="time", every=EVERY))
    periods = [{each.item.made_at // EVERY for each in window.readings} for window in windows]
    assert periods == [{period} for period in sorted({each // EVERY for each in moments})]


@seeded
@given(window_settings(["time"]), events, times)
def test_whatever_the_clock_did_a_window_by_time_closes_with_its_period(chosen, events, clock):
    ending = [(clock, False), (clock, "", True), (clock + EVERY, False)]
    assert replay(chosen, events + ending)[1] == []


@seeded
@given(window_settings(["count", "folder"]), events)
def test_a_quiet_stream_leaves_no_window_open(chosen, events):
    assert replay(chosen, events + [(0, False)] * 5)[1] == []


RULES = (
    *(rules.AccuracyDrop(0.05), rules.AccuracyBelow(0.8), rules.Decline(0.02), rules.OutOfRange()),
    *(rules.FrozenFeed(), rules.Unreadable(0.1), rules.NoData(60), rules.Backlog(60)),
    rules.Unverified(),
)
OF_ACCURACY = ("accuracy_drop", "accuracy_below", "decline", "unverified")
policies = st.builds(Policy, st.just(RULES), st.integers(1, 4))
windows = st.builds(
    window_result,
    st.sampled_from((None, 0.3, 0.79, 0.81, 0.88, 0.91, 0.95, 0.99)),
    st.sampled_from((0.01, 0.04, 0.2)),
    unreadable=st.sampled_from((0, 40, 500)),
    effective_images=st.sampled_from((500, 15, 1.3, 1)),
    out_of_range=st.booleans(),
    images_changed=st.booleans(),
)
blind_windows = st.just(window_result(None)) | windows.filter(why_unknown)
backlogs = st.tuples(*[st.sampled_from((0, 100, 200, 300))] * 3)
silences = st.builds(Observation, st.none(), st.sampled_from((0, 60)), st.none() | backlogs)
pasts = st.lists(st.builds(Observation, windows) | silences, max_size=25)


def after(policy, past):
    states = {}
    for now, seen in enumerate(past):
        states = policy.advance(states, seen, now)
    return states


def firing(states):
    return {rule for rule, state in states.items() if state.firing}


@seeded
@given(policies, pasts, st.data())
def test_people_hear_of_each_change_once_and_end_up_knowing_the_truth(policy, past, data):
    """Even when a catch-up holds messages back, and rules are turned off and on."""
    states, told = {}, {rule.name: [] for rule in RULES}
    for now, seen in enumerate(past):
        on = RULES[data.draw(st.sampled_from((0, 0, 0, 4))) :]
        states = Policy(on, policy.for_windows).advance(states, seen, now)
        catching_up = data.draw(st.booleans()) and now < len(past) - 1
        states, changed = announce(states, ["no_data"] if catching_up else None)
        for rule in changed:
            told[rule].append(states[rule].firing)
    for changes in told.values():
        assert changes == list(islice(cycle((True, False)), len(changes)))
    assert {rule for rule, changes in told.items() if changes[-1:] == [True]} == firing(states)


@seeded
@given(policies, pasts)
def test_a_collapse_fires_at_once_after_any_past(policy, past):
    states = after(policy, [*past, Observation(window_result(0.3))])
    assert firing(states) >= {"accuracy_drop", "accuracy_below"}
    assert states["accuracy_drop"].since <= len(past)


@seeded
@given(policies, pasts)
def test_health_resolves_everything_after_any_past(policy, past):
    healthy = Observation(window_result(0.95), backlog=(0, 0, 0))
    assert firing(after(policy, [*past, healthy])) <= {"decline"}
    assert firing(after(policy, past + [healthy] * 3)) == set()


@seeded
@given(policies, pasts, silences | st.builds(Observation, blind_windows))
def test_without_a_known_estimate_no_accuracy_rule_moves(policy, past, blind):
    before = after(policy, [Observation(None), *past])
    later = policy.advance(before, blind, 99)
    assert [later[rule] for rule in OF_ACCURACY] == [before[rule] for rule in OF_ACCURACY]


@seeded
@given(policies, pasts, windows)
def test_one_window_over_and_over_never_flaps(policy, past, window):
    states, changes = after(policy, past), Counter()
    for now in range(8):
        before, states = states, policy.advance(states, Observation(window), now)
        changes.update(firing(before) ^ firing(states))
    assert set(changes.values()) <= {1}
