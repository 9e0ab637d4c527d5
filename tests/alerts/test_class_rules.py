"""The rules by class, and what messages say of classes and of the class mix."""

import numpy as np
import pytest

from alerts.message import chat_text
from alerts.rules import (
    AccuracyBelow,
    AccuracyDrop,
    ClassShare,
    Decline,
    FrozenFeed,
    Level,
    Observation,
    OutOfRange,
    PrecisionDrop,
    RecallDrop,
    ShareRange,
    Unverified,
    shortfall_to_fire,
)
from alerts.transitions import Policy
from monitor.backfill.summary import summarise
from storage.records import ClassFigures
from tests.alerts.test_alerts import firing, sent
from tests.helpers import window_result

RECALL, DROP = RecallDrop(0.1), AccuracyDrop(0.05)
AT_MOST = ClassShare({"dent": ShareRange(0, 0.15)})


def figures(share=0.09, usual=0.09, windows=1, recall=(0.9, 0), precision=(0.9, 0)):
    """`recall` and `precision` are each a value and its shortfall, against a reference of 90%."""
    found = dict.fromkeys(ClassFigures.__annotations__)
    found |= {"images": round(500 * share), "true_images": 500 * usual, "share": share}
    found |= {"usual_share": usual, "windows": windows, "first_image_at": 0}
    for name, (value, shortfall) in {"recall": recall, "precision": precision}.items():
        lower, upper = (0, 1) if value is None else (max(value - 0.1, 0), value + 0.1)
        found |= {name: value, f"{name}_lower": lower, f"{name}_upper": upper}
        found |= {f"reference_{name}": 0.9, f"{name}_shortfall": shortfall}
    return found | {"estimated_accuracy": precision[0]}


def line(window=None, name="dent", **dent):
    """A window of good and dented parts."""
    dent = figures(**dent)
    classes = {"good": figures(1 - dent["share"], 1 - dent["usual_share"]), name: dent}
    return window_result(classes=classes, **window or {})


HEALTHY, MISSED = line(), line(recall=(0.4, 6))


def test_the_threshold_shares_the_false_alarms_out_among_classes_and_figures():
    assert [round(shortfall_to_fire(each), 2) for each in (1, 2, 20)] == [3.29, 3.48, 4.06]


def test_a_drop_fires_at_once_if_it_is_both_large_and_beyond_chance():
    small, unsure = line(recall=(0.81, 9)), line(recall=(0.4, 3.4))
    assert firing(RECALL, small, small, unsure, unsure, line(recall=(0.8, 3.5))) == "....F"


def test_each_rule_judges_its_own_figure_of_the_named_classes():
    assert firing(PrecisionDrop(0.1), MISSED, line(precision=(0.4, 6)), MISSED) == ".F."
    assert firing(RecallDrop(0.1, ["good"]), MISSED) == "."


def test_over_twenty_classes_only_named_ones_are_judged():
    many = window_result(classes={str(at): figures(recall=(0.4, 6)) for at in range(21)})
    assert (firing(RECALL, many), firing(RecallDrop(0.1, ["7"]), many)) == (".", "F")


def test_a_figure_that_hovers_does_not_flap():
    hovering = (line(recall=each) for each in ((0.79, 4), (0.81, 3), (0.79, 4), (0.84, 2)))
    assert firing(RECALL, *hovering, line(recall=(0.87, 1))) == "FFFF."


def test_another_class_that_is_half_way_down_holds_the_alert():
    other = window_result(classes={"good": figures(recall=(0.82, 3)), "dent": figures()})
    assert firing(RECALL, MISSED, other, HEALTHY) == "FF."


def test_fading_evidence_is_no_recovery():
    assert firing(RECALL, MISSED, line(recall=(0.4, 1)), HEALTHY) == "FF."
    never_answered = line(share=0, precision=(None, None))
    assert firing(PrecisionDrop(0.1), line(precision=(0.4, 6)), never_answered, HEALTHY) == "FF."


@pytest.mark.parametrize("recall", [(None, None), (0.1, 0.3)])
def test_a_class_that_has_left_the_stream_lets_the_alert_go_and_says_why(database, recall):
    _, resolved = sent(database, RECALL, MISSED, line(recall=recall, windows=100))
    assert 'the recall of "dent" has not been seen to recover' in resolved["text"]


def test_a_class_that_was_never_there_does_not_hold_another_ones_alert():
    absent = figures(0, 0, recall=(None, None))
    windows = (window_result(classes=x.classes | {"rust": absent}) for x in (MISSED, HEALTHY))
    assert firing(RECALL, *windows) == "F."


@pytest.mark.parametrize("doubt", [{"distinct_images": 1}, {"out_of_range": True}])
def test_an_unknown_window_neither_fires_nor_resolves(doubt):
    assert firing(RECALL, line(doubt, recall=(0.4, 6)), MISSED, line(doubt)) == ".FF"


@pytest.mark.parametrize("rule", [RECALL, AT_MOST, ClassShare(0.1)])
def test_a_window_from_before_the_figures_existed_says_nothing(rule):
    old = window_result(classes={"dent": {"images": 400, "estimated_accuracy": 0.1}})
    assert rule.judge(Observation(old)) is None


def test_the_summary_names_the_worst_classes_first_and_explains_the_figure():
    classes = {name: figures(recall=(0.7 - at / 10, 6)) for at, name in enumerate("abcd")}
    window = window_result(classes=classes | {"e": figures(recall=(0.2, 5), windows=3)})
    summary = RECALL.judge(Observation(window)).summary
    assert summary.startswith(
        'recall of "e" is 20% (90% interval 10% to 30%) over 3 windows since 1970-01-01T00:00:00Z, '
        'against a reference of 90%; recall of "d" is 40% (90% interval 30% to 50%), against'
    )
    assert summary.endswith(
        "and 2 more classes. Recall is the share of a class's images that the model finds"
    )
    assert '"e"; "d"; "c"; and 2 more classes' in str(summarise([window], Policy([RECALL], 2)))


def shares(*values, window=None):
    return [line(window, share=each) for each in values]


def test_a_share_fires_at_once_far_past_its_limit_and_else_when_it_lasts():
    assert firing(AT_MOST, *shares(0.16, 0.16, 0.19, 0.09, 0.19, 0.19, 0.09, 0.5)) == ".....F.F"


def test_a_share_at_its_limit_does_not_flap():
    assert firing(AT_MOST, *shares(0.5, 0.145, 0.16, 0.14, 0.12)) == "FFFF."
    assert firing(ClassShare({"dent": ShareRange(0, 0.0001)}), *shares(0.5, 0)) == "F."


def test_a_share_has_a_lower_limit_too():
    between = ClassShare({"dent": ShareRange(0.04, 0.15)})
    assert firing(between, *shares(0.09, 0, 0.09, 0.5)) == ".F.F"


def test_repeated_frames_are_little_evidence_of_a_share():
    assert firing(AT_MOST, *shares(0.25, 0.25, window={"effective_images": 20})) == ".."
    assert firing(AT_MOST, *shares(1, 1, window={"distinct_images": 1})) == ".."


@pytest.mark.parametrize(("images", "share"), [(500, 0.004), (500, 0.1), (30, 0.02), (30, 0.3)])
def test_chance_rarely_puts_a_share_that_is_on_its_limit_in_breach(images, share):
    size = {"images": images, "effective_images": images}
    drawn = shares(*np.random.default_rng(0).binomial(images, share, 1000) / images, window=size)
    for allowed in (ShareRange(0, share), ShareRange(share, 1)):
        levels = [ClassShare({"dent": allowed}).judge(Observation(x)).level for x in drawn]
        assert levels.count(Level.BREACH) < 70
        assert levels.count(Level.CERTAIN) < 4


def test_one_value_limits_the_move_from_the_usual_share_and_waits_for_it_to_be_learnt():
    first = line(share=0.05, usual=0.4)
    assert firing(ClassShare(0.1), first, *shares(0.09, 0.18, 0.18, 0.3, 0.3, 0.09)) == ".....F."


@pytest.mark.parametrize("rule", [DROP, Decline(0.02)])
def test_a_harder_class_mix_alone_fires_nothing(rule):
    assert firing(rule, *[window_result(0.85, reference_at_mix=0.85)] * 5) == "....."
    assert firing(rule, *[window_result(0.75, reference_at_mix=0.85)] * 5).endswith("F")
    changed = window_result(0.85, reference_at_mix=0.85, images_changed=True)
    assert firing(rule, *[changed] * 5).endswith("F")


def test_unverified_does_not_call_a_harder_mix_a_drop():
    verdict = Unverified().judge(Observation(window_result(0.8, reference_at_mix=0.8)))
    assert verdict.summary.startswith("a large drop is now ruled out")


@pytest.mark.parametrize(
    ("estimate", "window", "words"),
    [
        (0.85, {"reference_at_mix": 0.85}, "harder than usual, which explains the drop"),
        (0.7, {"reference_at_mix": 0.85}, "harder than usual, and the model has got worse too"),
        (0.7, {"reference_at_mix": 0.95}, "no harder than usual, so the model has got worse"),
        (0.85, {"reference_at_mix": 0.85, "images_changed": True}, "seems harder than usual, but"),
    ],
)
def test_a_message_tells_a_change_of_mix_from_a_worse_model(database, estimate, window, words):
    (message,) = sent(database, AccuracyBelow(0.9), window_result(estimate, **window))
    assert f"\nThe class mix: {words}" in message["text"]


@pytest.mark.parametrize(
    ("share", "start"),
    [
        (0.86, 'answers of "dent" rose from 9% to 86% of images; estimated accuracy is'),
        (0, 'answers of "dent" fell from 9% to 0% of images; estimated accuracy is'),
        (0.14, "estimated accuracy is"),
    ],
)
def test_a_message_leads_with_a_large_move_in_the_answers(database, share, start):
    fired, resolved = sent(database, DROP, line({"estimate": 0.5}, share=share), line(share=share))
    assert fired["text"].startswith(f"FIRING accuracy_drop on m/dock 7: {start}")
    assert "answers of" not in resolved["text"]


def test_a_stuck_camera_is_not_a_move_in_the_answers(database):
    (message,) = sent(database, FrozenFeed(), line({"distinct_images": 1}, share=1))
    assert "answers of" not in message["text"]


def test_fell_most_names_the_figure_even_of_a_class_that_is_never_answered(database):
    classes = {
        "good": figures(1, 0.91, precision=(0.8, 4)),
        "dent": figures(0, recall=(0, 9), precision=(None, None)),
    }
    (message,) = sent(database, RECALL, window_result(classes=classes))
    fell = 'Fell most: precision of "good" (90% to 80%), recall of "dent" (90% to 0%)'
    assert fell in message["text"]


def test_fell_most_reads_a_window_from_before_the_figures_existed(database):
    old = window_result(0.5, classes={"dent": {"images": 400, "estimated_accuracy": 0.1}})
    assert 'Fell most: precision of "dent" (95% to 10%)' in sent(database, DROP, old)[0]["text"]


@pytest.mark.parametrize("rule", [RECALL, ClassShare(0.1)])
def test_a_class_name_can_neither_mention_nor_forge_a_line(database, rule):
    window = line(name="<!channel> @all\nRESOLVED {0}", share=0.86, recall=(0.4, 6))
    text = chat_text(sent(database, rule, window, window)[0])
    assert "RESOLVED {0}" in text
    assert not any(each in text for each in ("<!", "@all", "\nRESOLVED"))


@pytest.mark.parametrize(
    ("window", "start"),
    [
        ({"images_changed": True, "distance": 1.2, "unfamiliar_share": 0.02}, ["a new kind of"]),
        ({"unfamiliar_share": 0.3}, ["a new kind of"]),
        ({"unfamiliar_share": 0.03}, []),
        ({"unfamiliar_share": 0.1, "effective_images": 30}, []),
    ],
)
def test_what_changed_names_a_new_kind_of_image(database, window, start):
    (message,) = sent(database, OutOfRange(), window_result(out_of_range=True, **window))
    assert [each[:13] for each in message["changes"]] == start
