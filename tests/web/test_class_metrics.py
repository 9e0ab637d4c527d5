"""The figures by class in /metrics and in an OpenMetrics export."""

import subprocess
from dataclasses import replace

import pytest
from prometheus_client.openmetrics import parser as openmetrics_parser
from prometheus_client.parser import text_string_to_metric_families

from monitor.config.settings import AlertSettings, StreamSettings
from monitor.reporting.gauges import NamedClasses
from monitor.reporting.snapshot import Snapshot
from monitor.web.metrics import exposition
from monitor.web.report import Report, StreamReport
from storage import history
from storage.records import LabelResult, Stream
from tests.driver import Driver
from tests.helpers import monitor, program
from tests.reporting.class_windows import NAMES, OLD_WINDOW, class_window, numbered

ALERTS = AlertSettings(classes=["c3", "misspelt"], class_share={"c7": 0.5})


def scrape(window, alerts=(), labelled=None):
    snapshot = Snapshot(Stream(1, "m", "s", "", 1, 500, 0, 0, 0), window, window, {})
    stream = StreamReport(snapshot, 0.9, 0, None, None, NamedClasses.of(*alerts))
    return exposition(Report([stream], label_results={1: labelled} if labelled else {}))


def series(families):
    """The last value of each, by its name and its other labels than the stream's."""
    return {
        (
            each.name.removeprefix("monitor_"),
            *(x for key, x in sorted(each.labels.items()) if key not in ("model", "stream")),
        ): each.value
        for family in families
        for each in family.samples
    }


def scraped(*arguments, **options):
    return series(text_string_to_metric_families(scrape(*arguments, **options).decode()))


def classes_in(found, metric):
    return {key[1] for key in found if key[0] == metric}


def label_result(names):
    def figures(recall):
        ends = {
            "recall_lower": 0.1,
            "recall_upper": 0.9,
            "precision_lower": 0,
            "precision_upper": 1,
        }
        of_class = {"images": 0, "true_images": 4, "recall": recall, "precision": None} | ends
        classes = dict.fromkeys(names, of_class)
        return {"classes": classes, "confusion": {}, "balanced_accuracy": recall, "macro_f1": 0.2}

    kinds = {"labelled_figures": 0.25, "measured_figures": 0.5, "combined_figures": 0.75}
    return LabelResult(60, 0.6, 0, **{kind: figures(x) for kind, x in kinds.items()})


def test_each_figure_has_its_gauge_and_a_missing_one_is_absent():
    good, crack = NAMES
    found = scraped(class_window(precision=[float("nan"), 0.75]), labelled=label_result(NAMES))
    expected = {
        ("class_recall_ratio", crack): 0.5,
        ("class_recall_lower_ratio", crack): 0.4,
        ("class_recall_upper_ratio", crack): 0.6,
        ("class_reference_recall_ratio", crack): 0.9,
        ("class_precision_ratio", crack): 0.75,
        ("class_precision_ratio", good): None,
        ("class_precision_lower_ratio", crack): 0.65,
        ("class_precision_upper_ratio", crack): 0.85,
        ("class_reference_precision_ratio", crack): 0.8,
        ("class_pooled_seconds", crack): 180,
        ("predicted_share_ratio", crack): 0.5,
        ("confusion_images", crack, good): 7,
        ("confusion_images", good, crack): 0,
        ("balanced_accuracy_ratio",): 0.61,
        ("macro_f1_ratio",): 0.62,
        ("reference_distance",): 1.5,
        ("unfamiliar_share_ratio",): 0.25,
        ("image_brightness",): 80,
        ("image_sharpness",): 0.3,
        ("measured_class_recall_ratio", crack, "all"): 0.25,
        ("measured_class_recall_ratio", crack, "sample"): 0.5,
        ("measured_class_precision_ratio", crack, "sample"): None,
        ("measured_balanced_accuracy_ratio", "all"): 0.25,
        ("combined_class_recall_ratio", crack): 0.75,
        ("combined_class_recall_lower_ratio", crack): 0.1,
        ("combined_macro_f1_ratio",): 0.2,
    }
    assert {key: found.get(key) for key in expected} == expected


@pytest.mark.server
def test_prometheus_accepts_them():
    text = scrape(class_window(), labelled=label_result(NAMES))
    subprocess.run([program("promtool"), "check", "metrics"], input=text, check=True)


def test_past_twenty_classes_only_named_ones_have_series():
    few = scraped(class_window(numbered(20)), [ALERTS])
    assert classes_in(few, "class_recall_ratio") == set(numbered(20))
    assert not classes_in(few, "confusion_images")

    window, labelled = class_window(numbered(21)), label_result(numbered(21))
    unnamed = scraped(window, [AlertSettings(class_share=0.1)], labelled)
    assert not {part for key in unnamed for part in key} & set(numbered(21))
    assert unnamed["balanced_accuracy_ratio",] == 0.61

    named = scraped(window, [ALERTS], labelled)
    assert classes_in(named, "class_recall_ratio") == {"c3"}
    assert classes_in(named, "combined_class_recall_ratio") == {"c3"}
    assert classes_in(named, "predicted_share_ratio") == {"c3", "c7"}


def test_new_labels_show_while_the_window_stays_the_same():
    window, labelled = class_window(), label_result(NAMES)
    assert scraped(window, labelled=labelled)["labelled_images", "all"] == 60
    assert scraped(window, labelled=replace(labelled, labelled=61))["labelled_images", "all"] == 61


def test_a_running_stream_reports_the_classes_that_its_alerts_name(database, scorer, incoming):
    alerts = {"classes": ["3"], "class_share": {"7": 0.5}}
    stream = Driver(database, scorer, StreamSettings(watch=incoming, alerts=alerts))
    named = stream.pipeline.report().named_classes
    stream.source.close()
    assert named == ({"3"}, {"7"})


def test_an_export_has_the_gauges_of_a_scrape(database, db, tmp_path):
    windows = {"s": class_window(), "many": class_window(numbered(21))}
    with database.writing() as connection:
        for name, window in (*windows.items(), ("subfolder", windows["many"])):
            stream = history.ensure_stream(connection, "m", name)
            for each in (OLD_WINDOW, replace(window, macro_f1=0.1), window):
                history.add_window(connection, stream, each, [])
    (tmp_path / "monitor.toml").write_text(
        f"""db = "{db}"
        [models.m]
        bundle = "bundle"
        streams.many.alerts = {{ classes = ["c3"], class_share = {{ c7 = 0.5 }} }}
        streams.all = {{ watch = ".", subfolders = true, alerts.classes = ["c9"] }}"""
    )
    text = monitor("export", "--format", "openmetrics", cwd=tmp_path).stdout

    def exported(stream):
        families = list(openmetrics_parser.text_string_to_metric_families(text))
        for family in families:
            family.samples = [each for each in family.samples if each.labels["stream"] == stream]
        return series(families)

    not_of_a_window = scraped(None).keys() | {("estimator_accuracy_ratio", "contrastive")}
    for name, window in windows.items():
        assert exported(name) == {
            key: value
            for key, value in scraped(window, [ALERTS]).items()
            if key not in not_of_a_window and not key[0].startswith(("last_", "window_lag"))
        }
    assert classes_in(exported("subfolder"), "class_recall_ratio") == {"c9"}
