"""The figures by class in the commands' tables, JSON and CSV, and in the log."""

import csv
import io
import json
import re
from dataclasses import replace

import pytest

from monitor.reporting.estimate_tables import EstimateTables
from monitor.reporting.tables import describe_window
from storage import history
from tests.helpers import json_lines, monitor, window_result
from tests.reporting.class_windows import NAMES, OLD_WINDOW, class_window, numbered

FIGURES = r"50.0% +40.0% to 60.0% +90.0% +75.0% +65.0% to 85.0% +80.0% +3"


def estimate_text(*windows, per_class=False, mix_is_given=False, learnt=False):
    tables = EstimateTables(
        list(windows[0].classes), per_class=per_class, mix_is_given=mix_is_given
    )
    for number, window in enumerate(windows, 1):
        tables.add(number, window, learnt=learnt)
    return str(tables)


def store(database, **windows):
    with database.writing() as connection:
        for name, window in windows.items():
            history.add_window(connection, history.ensure_stream(connection, "m", name), window, [])


def test_few_classes_are_shown_with_their_matrix_and_no_flag():
    text = estimate_text(class_window(), class_window())
    assert re.search(r"\n2 +500 +0 +95.0% .* 61.0% +62.0%\n", text)
    assert len(re.findall(rf"\n[12] +good +250 +50.0% +{FIGURES}\n", text)) == 2
    assert re.search(r"in 2 windows:\n\n.*\n[- ]+\ngood +400 +14\n", text)
    assert NAMES[1] not in text


def test_many_classes_or_windows_need_the_flag():
    many = class_window(numbered(21))
    assert "c20" not in estimate_text(many)
    assert "--per-class" in estimate_text(many)
    assert re.search(rf"c20 .*{FIGURES}", estimate_text(many, per_class=True))
    long = [class_window()] * 31
    assert re.findall(r"\n(\d+) +good", estimate_text(*long)) == ["31"]
    assert len(re.findall(r"\n(\d+) +good", estimate_text(*long, per_class=True))) == 31


def test_a_window_of_unknown_accuracy_shows_only_what_was_counted():
    text = estimate_text(class_window(changes={"out_of_range": True, "reference_at_mix": 0.33}))
    assert re.search(r"good +250 +50.0% +unknown +90.0% +unknown +80.0%", text)
    assert not re.search(r"61.0%|75.0%|33.0%|Expected images", text)


@pytest.mark.parametrize(
    ("options", "mix"),
    [
        ({}, "the labelled images' class mix"),
        ({"learnt": True}, "the class mix learnt from 1 healthy window"),
        ({"learnt": True, "mix_is_given": True}, "the class mix given with --mix"),
    ],
)
def test_the_reference_says_which_mix_it_is_at(options, mix):
    first = class_window(changes={"reference_at_mix": 0.5})
    second = replace(first, reference_accuracy=0.9, reference_at_mix=0.8)
    last = estimate_text(first, second, window_result(None), **options).splitlines()[-1]
    assert last == f"Reference accuracy: 90.0% at {mix}, and 80.0% at the mix of window 2"


def test_status_and_export_give_the_same_figures_for_new_and_old_windows(database, db):
    store(database, new=class_window(), old=OLD_WINDOW, wide=class_window(numbered(21)))
    text = monitor("status", "--db", db).stdout
    assert re.search(r"new +live .* 95.0% +61.0% +62.0%", text)
    assert re.search(rf"new +live +good +250 +50.0% +{FIGURES} +2023-11-14T22:11:20Z", text)
    assert re.search(r"old +live +cat +100 +20.0% +- +- +- +87.5%", text)
    assert ("c20" in text, "--per-class" in text) == (False, True)
    assert "c20" in monitor("status", "--db", db, "--per-class").stdout

    shown = [each["latest"]["classes"] for each in json_lines("status", "--db", db, "--json")]
    assert shown[0]["good"]["first_image_at"] == "2023-11-14T22:11:20Z"
    assert shown[1] == OLD_WINDOW.classes
    assert [each["classes"] for each in json_lines("export", "--db", db)] == shown
    rows = list(
        csv.DictReader(io.StringIO(monitor("export", "--db", db, "--format", "csv").stdout))
    )
    assert [json.loads(row["classes"]) for row in rows] == shown
    assert (rows[0]["macro_f1"], json.loads(rows[0]["confusion"])["good"]["good"]) == ("0.62", 200)


@pytest.mark.parametrize("out_of_range", [False, True])
def test_top1_is_shown_only_where_it_tracks_accuracy(out_of_range):
    tracks = window_result(contrastive_accuracy=0.031, out_of_range=out_of_range)
    for show in (describe_window, estimate_text):
        assert re.search(r"(?s)SimCLR.* 3.1%", show(tracks))
        assert not re.search("SimCLR|3.1%", show(replace(tracks, top1_tracks_accuracy=False)))


def test_the_log_names_the_weakest_class_only_if_it_is_clearly_weak():
    assert "reference" not in describe_window(class_window(recall_shortfall=2))
    assert "reference" not in describe_window(OLD_WINDOW)
    line = describe_window(class_window(recall_shortfall=[0, 6], precision_shortfall=[5, 0]))
    weakest = f"; recall of {NAMES[1]!r} is 50.0% over 3 windows, against a reference of 90.0%"
    assert line.endswith(weakest)
