import pytest

from alerts.channels.webhook import WebhookChannel
from alerts.delivery import Courier
from alerts.message import Why, compose
from alerts.rules import (
    AccuracyBelow,
    AccuracyDrop,
    Backlog,
    Decline,
    FrozenFeed,
    NoData,
    Observation,
    OutOfRange,
    Unreadable,
    Unverified,
)
from alerts.transitions import Policy, announce
from monitor.daemon.backlog_trend import BacklogTrend
from monitor.daemon.outbox import Outbox
from monitor.reporting.explanation import explain
from storage import alerting, browsing, history
from storage.database import Database, StorageError
from storage.records import AlertState, Stream, is_frozen
from tests.helpers import free_port
from tests.helpers import window_result as window

DROP = AccuracyDrop(0.05)


def firing(rule, *observed):
    """After each window or observation, as a string of . and F."""
    policy, states, trace = Policy([rule], for_windows=2), {}, ""
    for now, each in enumerate(observed):
        states = policy.advance(
            states, each if isinstance(each, Observation) else Observation(each), now
        )
        trace += ".F"[states[rule.name].firing]
    return trace


def test_a_large_drop_fires_in_one_window_and_resolves_in_one():
    assert firing(DROP, window(0.95), window(0.6), window(0.95)) == ".F."


def test_a_large_drop_in_a_few_repeated_frames_must_last():
    few = window(0.6, effective_images=15)
    assert firing(DROP, few, window(0.95), few, few) == "...F"


def test_a_small_drop_must_last():
    assert firing(DROP, *map(window, (0.89, 0.95, 0.89, 0.89))) == "...F"


def test_a_drop_that_the_interval_doubts_does_not_fire():
    assert firing(DROP, *[window(0.85, reach=0.12)] * 3) == "..."


def test_one_window_of_a_low_run_must_be_beyond_doubt_if_the_others_are_large():
    sure, doubted, healthy = window(0.89), window(0.85, reach=0.12), window(0.95)
    assert firing(DROP, sure, doubted, doubted, healthy) == ".FF."
    assert firing(DROP, doubted, doubted, sure) == "..F"
    assert firing(DROP, sure, healthy, doubted, doubted) == "...."
    small = window(0.85, reach=0.12, effective_images=150)
    assert firing(DROP, sure, small, sure, small) == "...."


def test_an_estimate_that_hovers_at_the_line_does_not_flap():
    assert firing(DROP, *map(window, (0.6, 0.905, 0.895, 0.91, 0.93))) == "FFFF."


def test_a_window_with_no_estimate_neither_fires_nor_resolves():
    assert firing(DROP, window(None), window(0.6), window(None)) == ".FF"


@pytest.mark.parametrize("doubt", [{"distinct_images": 1}, {"out_of_range": True}])
@pytest.mark.parametrize("rule", [DROP, AccuracyBelow(0.8), Decline(0.02)])
def test_a_window_of_unknown_accuracy_neither_fires_nor_resolves_nor_counts(rule, doubt):
    low, high = (window(each, lower=0, upper=1, **doubt) for each in (0.1, 1))
    assert "F" not in firing(rule, *[low] * 9, window(0.79, reach=0.2))
    assert firing(rule, *[window(0.6)] * 3, *[high] * 40).endswith("F" * 41)


def test_a_threshold_fires_however_wide_the_interval():
    wide = window(0.79, reach=0.2)
    assert firing(AccuracyBelow(0.8), wide, wide, window(0.9)) == ".F."


def test_a_threshold_just_under_the_reference_can_resolve():
    assert firing(AccuracyBelow(0.94), window(0.5), window(0.95)) == "F."


def test_a_frozen_feed_fires_however_good_the_estimate():
    assert firing(FrozenFeed(), window(0.99, reach=0.5, distinct_images=1), window()) == "F."


def test_a_glitch_neither_hides_nor_resolves_a_frozen_feed():
    glitch, few = (window(distinct_images=9, effective_images=size) for size in (1.03, 1.3))
    assert firing(FrozenFeed(), few, glitch, few, window()) == ".FF."


def test_a_covered_lens_fires_in_one_window_even_if_noise_makes_its_frames_distinct():
    assert firing(OutOfRange(), window(0.99, lower=0, upper=1, out_of_range=True), window()) == "F."


def test_a_few_repeated_frames_that_are_out_of_range_must_last():
    few = window(out_of_range=True, effective_images=15)
    assert firing(OutOfRange(), few, few, window()) == ".F."


def changed(lower=0.7, upper=0.99, **changes):
    """Against a reference of 95%, the default interval spans both health and a bad drop."""
    return window(
        (lower + upper) / 2, lower=lower, upper=upper, **{"images_changed": True} | changes
    )


def test_unverified_fires_when_it_lasts():
    assert firing(Unverified(), changed(), window(), changed(), changed(0.799, 0.921)) == "...F"


@pytest.mark.parametrize(
    "near_miss", [changed(images_changed=False), changed(lower=0.801), changed(upper=0.919)]
)
def test_unverified_needs_changed_images_and_both_ends_of_the_interval(near_miss):
    assert firing(Unverified(), *[near_miss] * 3) == "..."


@pytest.mark.parametrize(
    ("near", "sure", "words"),
    [
        (changed(lower=0.815), changed(lower=0.825), "a large drop is now ruled out"),
        (changed(upper=0.905), changed(upper=0.895), "clear that accuracy has dropped"),
    ],
)
def test_unverified_resolves_once_the_interval_is_well_clear_either_way(near, sure, words):
    assert firing(Unverified(), changed(), changed(), near, near, sure) == ".FFF."
    assert words in Unverified().judge(Observation(sure)).summary


def test_unverified_outlasts_one_unchanged_window_with_a_wide_interval():
    same = changed(images_changed=False)
    assert firing(Unverified(), changed(), changed(), same, changed(), same, same) == ".FFFF."


@pytest.mark.parametrize("doubt", [{"distinct_images": 1}, {"out_of_range": True}])
def test_a_window_of_unknown_accuracy_says_nothing_to_unverified(doubt):
    blind, same = changed(0, 1, **doubt), changed(0, 1, images_changed=False, **doubt)
    assert firing(Unverified(), blind, blind, changed(), changed(), same, same) == "...FFF"


def sent(database, rule, *windows):
    """The messages that these windows cause, oldest first."""
    policy, states = Policy([rule], 2), {}
    with database.writing() as connection:
        stream = history.ensure_stream(connection, "m", "dock 7")
        for now, each in enumerate(windows):
            history.add_window(connection, stream, each, [])
            states = policy.advance(states, Observation(each), now)
            Outbox(["log"], "").store(connection, stream, states, catching_up=False)
        return alerting.past_messages(connection, stream, "log", 9)[::-1]


def test_unverified_is_a_warning_that_asks_for_labels_of_the_changed_images(database):
    fired, resolved = sent(database, Unverified(), window(), changed(), changed(), window())
    assert (fired["severity"], resolved["severity"]) == ("warning", "warning")
    for part in (
        "the images have changed, and the monitor cannot tell whether accuracy has dropped",
        "84.5% (90% interval 70.0% to 99.0%)",
        "monitor sample --model m --stream 'dock 7' --since 1970-01-01T00:00:01Z",
        "`monitor label`",
    ):
        assert fired["text"].count(part) == 1
    assert "monitor sample" not in resolved["text"]


def test_a_message_gives_no_figure_for_a_frozen_window(database):
    classes = {"cat": {"images": 500, "estimated_accuracy": 0.42}}
    stuck = window(0.42, lower=0, upper=1, distinct_images=1, classes=classes)
    (message,) = sent(database, FrozenFeed(), stuck)
    assert message["severity"] == "critical"
    assert "Accuracy: unknown, since the window is frozen" in message["text"]
    assert "42" not in message["text"]


def test_many_unreadable_images_fire_and_a_lone_one_does_not():
    lone, many = (window(None, images=0, unreadable=count) for count in (1, 50))
    assert firing(Unreadable(0.1), lone, window(unreadable=5), many, window()) == "..F."


def test_silence_fires_and_only_an_estimate_ends_it():
    early, late = Observation(None, 59), Observation(None, 60)
    assert firing(NoData(60), early, late, early, window(None), window()) == ".FFF."


def test_an_alert_keeps_the_time_that_its_breaches_began():
    policy, states = Policy([DROP], 2), {}
    for now, estimate in enumerate((0.89, 0.95, 0.89, 0.89, 0.5)):
        states = policy.advance(states, Observation(window(estimate)), now)
    assert states["accuracy_drop"].since == 2


def test_a_rule_that_is_turned_off_while_firing_resolves_and_goes():
    policy, states = Policy([], 2), {"accuracy_drop": AlertState(firing=True, announced=True)}
    states, changed = announce(policy.advance(states, Observation(None), 0))
    assert changed == ["accuracy_drop"]
    assert policy.advance(states, Observation(None), 1) == {}


def test_a_small_decline_that_lasts_fires_and_dates_from_its_start():
    windows = [window(each, reach=0.04) for each in (0.95, *[0.91] * 6, *[0.95] * 6)]
    assert firing(DROP, *windows) == "." * 13
    assert firing(Decline(0.02), *windows) == ".....FFFFFF.."
    states = {}
    for now, each in enumerate(windows[:7]):
        states = Policy([Decline(0.02)], 2).advance(states, Observation(each), now)
    assert states["decline"].since == 1


def test_noise_and_one_wild_window_are_no_decline():
    assert "F" not in firing(Decline(0.02), *map(window, (0.92, 0.97, 0.2, 0.96, 0.96) * 20))


def test_a_backlog_fires_while_it_grows_and_not_for_a_burst_that_drains():
    def trace(*backlogs):
        trend = BacklogTrend(10)
        seen = (Observation(None, backlog=trend.see(*each)) for each in enumerate(backlogs))
        return firing(Backlog(10), *seen)

    assert trace(*range(100, 1300, 100), 1200, 1200, 50) == "." * 10 + "FFFF."
    assert "F" not in trace(*[0] * 10, *range(5000, 1000, -200))


FIRST, SECOND = ({"text": text, "link": "", "severity": "warning"} for text in ("first", "second"))


@pytest.fixture
def courier_to(database):
    with database.writing() as connection:
        stream = history.ensure_stream(connection, "m", "s")
        for message in (FIRST, SECOND):
            alerting.enqueue(connection, stream, "webhook:x", message)
    return lambda url, clock: Courier(database, [stream.id], WebhookChannel("x", url), clock)


def test_delivery_waits_out_an_outage_and_keeps_the_order(courier_to, receiver):
    now = [0]
    courier = courier_to(receiver.url, lambda: now[0])
    receiver.status = 503
    assert courier.deliver_next()
    receiver.status = 200
    assert not courier.deliver_next()
    now[0] = 1
    while courier.deliver_next():
        pass
    assert receiver.messages == [FIRST, SECOND]
    assert courier.pending == 0


def test_a_message_that_is_rejected_does_not_block_the_next(courier_to, receiver):
    courier = courier_to(receiver.url, lambda: 0)
    receiver.status = 400
    courier.deliver_next()
    receiver.status = 200
    courier.deliver_next()
    assert receiver.messages == [SECOND]


def test_a_receiver_that_is_down_loses_nothing_and_its_url_is_not_logged(courier_to, caplog):
    courier = courier_to(f"http://user:s3cret@127.0.0.1:{free_port()}/s3cret", lambda: 0)
    assert courier.deliver_next()
    assert not courier.deliver_next()
    assert courier.pending == 2
    assert "ConnectError" in caplog.text
    assert "s3cret" not in caplog.text


def test_a_message_is_not_sent_again_while_its_delivery_cannot_be_recorded(
    courier_to, receiver, database, monkeypatch
):
    def full():
        raise StorageError("disk is full")

    courier = courier_to(receiver.url, lambda: 0)
    courier.deliver_next()
    with monkeypatch.context() as patch:
        patch.setattr(database, "writing", full)
        for _ in range(3):
            with pytest.raises(StorageError):
                courier.deliver_next()
    assert not courier.deliver_next()
    assert (receiver.messages, courier.pending) == ([FIRST, SECOND], 0)


def test_a_change_that_is_stored_again_is_told_once(database):
    outbox, states = Outbox(["log"], ""), {"no_data": AlertState(firing=True)}
    with database.writing() as connection:
        stream = history.ensure_stream(connection, "m", "s")
        for _ in range(2):
            outbox.store(connection, stream, states, catching_up=False)
        (message,) = alerting.past_messages(connection, stream, "log", 9)
        assert alerting.firing_messages(connection, [stream.id]) == [message]


@pytest.mark.parametrize(
    "rule",
    [
        DROP,
        AccuracyBelow(0.8),
        Decline(0.02),
        Unverified(),
        OutOfRange(),
        FrozenFeed(),
        Unreadable(0.1),
        NoData(1),
    ],
)
def test_a_message_gives_the_estimate_once_even_when_its_rule_is_turned_off(rule):
    low, stream = window(0.5), Stream(1, "m", "s", "", 0, 0, 0, 0, 0)
    judged = AlertState(announced=True, summary=rule.judge(Observation(low)).summary)
    turned_off = Policy([], 2).advance({rule.name: judged}, Observation(None), 0)[rule.name]
    for state in (judged, turned_off):
        assert compose(stream, rule.name, state, low, Why(""), 0)["text"].count("90% interval") == 1


@pytest.mark.parametrize(
    ("effective", "distinct", "frozen"), [(1.1, 9, True), (2, 2, True), (1.2, 9, False)]
)
def test_the_rules_and_the_explanation_agree_on_what_is_frozen(
    database, effective, distinct, frozen
):
    earlier = window(effective_images=effective, distinct_images=distinct)
    with database.writing() as connection:
        stream = history.ensure_stream(connection, "m", "s")
        for each in (earlier, window(0.5)):
            history.add_window(connection, stream, each, [])
        healthy = browsing.healthy_before(connection, browsing.latest(connection, stream), 5)
    assert is_frozen(earlier) is frozen
    assert healthy == ([] if frozen else [earlier])


def test_neither_an_unknown_nor_an_unverified_window_is_a_healthy_baseline(either_db):
    healthy = (window(), changed(0.91), window(reach=0.2), window(0.85, reference_at_mix=0.85))
    others = (window(out_of_range=True), window(reach=0.2, images_changed=True))
    with Database(either_db) as database, database.writing() as connection:
        stream = history.ensure_stream(connection, "m", "s")
        for each in (*healthy, *others, window(0.5)):
            history.add_window(connection, stream, each, [])
        assert explain(connection, browsing.latest(connection, stream)).healthy_windows == 4
