"""Against a real Prometheus."""

import subprocess
from contextlib import contextmanager, suppress

import httpx

from storage import history
from storage.records import ImageResult
from tests.helpers import ROOT, free_port, monitor, program, wait_for, window_result, write_digits

AWKWARD_NAME = 'dock "7" \\ é'


@contextmanager
def prometheus(folder, config):
    """Yields a function that runs a query, and returns nothing while the server is starting."""
    (folder / "prometheus.yml").write_text(config)
    address = f"127.0.0.1:{free_port()}"
    command = [
        program("prometheus"),
        f"--web.listen-address={address}",
        "--storage.tsdb.retention.time=100y",
    ]

    def query(expression, **options):
        with suppress(httpx.TransportError):
            reply = httpx.get(
                f"http://{address}/api/v1/query", params={"query": expression, **options}
            )
            return reply.is_success and reply.json()["data"]["result"]

    command += ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            yield query
        finally:
            server.terminate()


def test_prometheus_scrapes_the_estimate_and_the_alert(watch, incoming, tmp_path):
    daemon = watch("--window", 200, "--stream", AWKWARD_NAME)
    write_digits(incoming, 200, severity=1)
    config = (ROOT / "deploy/prometheus.yml").read_text()
    config = config.replace("127.0.0.1:9753", daemon.address).replace("15s", "1s")
    with prometheus(tmp_path, config) as query:
        wait_for(lambda: query('monitor_alert_firing{rule="accuracy_drop"} == 1'))
        (sample,) = query("monitor_estimated_accuracy_ratio")
        names = {each["metric"]["__name__"] for each in query('{model="default"}')}
    assert sample["metric"]["stream"] == AWKWARD_NAME
    assert float(sample["value"][1]) == daemon.metric("estimated_accuracy_ratio")
    documented = (ROOT / "docs/metrics.md").read_text()
    assert len(names) >= 12
    assert [name for name in names if name not in documented] == []
    lint = [program("promtool"), "check", "metrics"]
    subprocess.run(lint, input=daemon.get("/metrics").content, check=True)


def test_an_export_loads_with_every_window(database, db, tmp_path):
    rows = [ImageResult("a", 1.0, "cat")]
    with database.writing() as connection:
        stream = history.ensure_stream(connection, "m", AWKWARD_NAME, "abc")
        for offset, estimate in ((60, 0.7), (0, 0.9), (0, 0.8), (30, None)):
            history.add_window(
                connection, stream, window_result(estimate, last_image_at=1.7e9 + offset), rows
            )
    (tmp_path / "history.txt").write_text(
        monitor("export", "--db", db, "--format", "openmetrics").stdout
    )
    load = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics", "history.txt", "data"]
    subprocess.run(load, cwd=tmp_path, check=True, capture_output=True)
    with prometheus(tmp_path, "") as query:
        (series,) = wait_for(lambda: query("monitor_estimated_accuracy_ratio[1h]", time=1.7e9 + 99))
    assert series["metric"]["stream"] == AWKWARD_NAME
    assert [value for _, value in series["values"]] == ["0.9", "0.8", "0.7"]
