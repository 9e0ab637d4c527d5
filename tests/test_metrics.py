"""The text of /metrics, as another library and Prometheus itself read it."""

import subprocess

from prometheus_client.parser import text_string_to_metric_families

from monitor.snapshot import Snapshot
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
