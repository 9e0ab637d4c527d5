"""The text of /metrics, as another library and Prometheus itself read it."""

import io
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from prometheus_client.openmetrics import parser as openmetrics_parser
from prometheus_client.parser import text_string_to_metric_families

from monitor.config.settings import Settings
from monitor.reporting import openmetrics
from monitor.reporting.snapshot import Snapshot
from monitor.web.metrics import BUILD, exposition
from monitor.web.report import Report, StreamReport
from storage import history
from storage.records import AlertState, LabelResult, Stream
from tests.helpers import program, window_result

NAMES = ("dock é", 'a "b", \\n {c}\\')


@pytest.mark.server
def test_awkward_names_survive_and_each_metric_is_one_group():
    window, alerts = window_result(0.5), {"no_data": AlertState(announced=True)}
    snapshots = [
        Snapshot(Stream(number, "m", name, "", 1, 500, 0, 0, 0), window, window, alerts)
        for number, name in enumerate(NAMES)
    ]
    text = exposition(Report([StreamReport(each, 0.9, 0, None) for each in snapshots]))
    subprocess.run([program("promtool"), "check", "metrics"], input=text, check=True)
    families = {each.name: each for each in text_string_to_metric_families(text.decode())}
    assert families["monitor_windows"].type == "counter"
    assert [(each.labels, each.value) for each in families["monitor_alert_firing"].samples] == [
        ({"model": "m", "stream": name, "rule": "no_data"}, 1) for name in NAMES
    ]


def test_each_scrape_shows_the_present():
    def scrape(snapshot, problem):
        return exposition(Report([StreamReport(snapshot, 0.9, 0, problem)])).decode().splitlines()

    labels = '{model="m",stream="s"}'
    first = Snapshot(Stream(1, "m", "s", "", 1, 500, 0, 0, 0), None, window_result(0.5), {})
    assert {"monitor_ready 1.0", f"monitor_source_up{labels} 1.0"} <= set(scrape(first, None))
    assert {"monitor_ready 0.0", f"monitor_source_up{labels} 0.0"} <= set(scrape(first, "gone"))
    second = replace(first, last_estimate=window_result(0.25))
    assert f"monitor_estimated_accuracy_ratio{labels} 0.25" in scrape(second, None)


@pytest.mark.parametrize(
    ("state", "wanted"),
    [(AlertState(), 0), (AlertState(firing=True), 0), (AlertState(firing=True, announced=True), 1)],
)
def test_labels_are_wanted_once_unverified_is_announced(state, wanted):
    snapshot = Snapshot(Stream(1, "m", "s", "", 0, 0, 0, 0, 0), None, None, {"unverified": state})
    text = exposition(Report([StreamReport(snapshot, 0.9, 0, None)])).decode()
    assert f'monitor_labels_wanted{{model="m",stream="s"}} {wanted}.0' in text


def test_a_whole_scrape():
    window, alerts = window_result(0.5, reach=0.25), {"no_data": AlertState(announced=True)}
    busy = Snapshot(Stream(1, "m", "busy", "", 2, 900, 3, 4, 5), window, window, alerts)
    new = Snapshot(Stream(2, "m", "new", "", 0, 0, 0, 0, 0), None, None, {})
    report = Report(
        [StreamReport(busy, 0.9, 7, None, 3600), StreamReport(new, 0.9, 0, "gone")],
        pending_notifications={"log": 1},
        rejected_notifications={"log": 2},
        label_results={1: LabelResult(60, 0.6, 0, 50, 0.7, 0.5, 0.65, 0.55, 0.75)},
        bundles={"m": "abc"},
        devices={"m": "cuda:0"},
    )
    text = exposition(report, {"spool_full": 3}).decode()
    for name, version in BUILD.items():
        text = text.replace(f'{name}="{version}"', f'{name}="X"')
    own, _, rest = text.partition("# HELP monitor_stage_seconds")
    assert own == Path(__file__).with_name("scrape.txt").read_text()
    assert "# TYPE monitor_stage_seconds histogram" in rest
    assert "process_cpu_seconds_total" in rest


def test_an_export_in_many_chunks_is_one_document(database, monkeypatch):
    monkeypatch.setattr(openmetrics, "SAMPLES_AT_ONCE", 2)
    out = io.StringIO()
    with database.writing() as connection:
        for name in NAMES:
            stream = history.ensure_stream(connection, "m", name)
            for estimate in (0.5, None, 0.6, 0.7):
                history.add_window(connection, stream, window_result(estimate), [])
        openmetrics.write_gauges(connection, out, Settings())
    families = list(openmetrics_parser.text_string_to_metric_families(out.getvalue()))
    assert len(families) == 4
    assert [(each.labels["stream"], each.value) for each in families[0].samples] == [
        (name, estimate) for name in sorted(NAMES) for estimate in (0.5, 0.6, 0.7)
    ]
