"""The text of /metrics, as another library and Prometheus itself read it."""

import subprocess
from dataclasses import replace

from prometheus_client.parser import text_string_to_metric_families

from monitor.reporting.snapshot import Snapshot
from monitor.web.metrics import exposition
from monitor.web.report import Report, StreamReport
from storage.records import AlertState, Stream
from tests.helpers import program, window_result

NAMES = ("dock é", 'a "b", \\n {c}\\')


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
