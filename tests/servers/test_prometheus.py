"""Against a real Prometheus and a real Alertmanager."""

import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from functools import partial
from string import Template

import httpx

from alerts.channels.alertmanager import AlertmanagerChannel
from alerts.delivery import Courier
from alerts.message import compose_test
from benchmarks.servers import Server, answers
from monitor.config.loading import Flags, load_settings
from monitor.config.settings import StreamSettings
from storage import history
from storage.records import ImageResult
from tests.driver import Driver
from tests.helpers import (
    NO_CLASS_RULES,
    ROOT,
    free_port,
    monitor,
    program,
    wait_for,
    window_result,
    write_digits,
)

DEPLOY = ROOT / "deploy"
ROWS = [ImageResult("a", 1.0, "cat")]
AWKWARD_NAME = 'dock "7" \\ é'


def web_server(name, folder, *flags):
    """Prometheus or Alertmanager, which share their flag for the address and their ready route."""
    port = free_port()
    command = [program(name), f"--web.listen-address=127.0.0.1:{port}", *flags]
    return Server(command, port, folder, answers(f"http://127.0.0.1:{port}/-/ready"))


@contextmanager
def prometheus(folder, config):
    """Yields a function that runs a query."""
    (folder / "prometheus.yml").write_text(config)
    storage = ("--storage.tsdb.path=data", "--storage.tsdb.retention.time=100y")
    server = web_server("prometheus", folder, "--config.file=prometheus.yml", *storage)

    def query(expression, **options):
        reply = httpx.get(
            f"http://127.0.0.1:{server.port}/api/v1/query", params={"query": expression, **options}
        )
        return reply.raise_for_status().json()["data"]["result"]

    with server:
        yield query


def alertmanager(folder, receiver):
    """With the compose file's config, made quick."""
    config = (DEPLOY / "compose/alertmanager.yml").read_text()
    config = config.replace("# webhook_configs", "webhook_configs")
    config = re.sub(r"\d+s$", "1s", config, flags=re.M).replace(
        "https://alerts.example.com/monitor", receiver.url
    )
    (folder / "alertmanager.yml").write_text(config)
    flags = ("--config.file=alertmanager.yml", "--storage.path=alerts", "--cluster.listen-address=")
    return web_server("prometheus-alertmanager", folder, *flags)


def scraping(daemon, folder, alertmanager_port=None):
    """The shipped config and rules, made quick."""
    shutil.copytree(DEPLOY / "prometheus", folder, dirs_exist_ok=True)
    config = (folder / "prometheus.yml").read_text()
    config = config.replace("127.0.0.1:9753", daemon.address).replace("15s", "1s")
    if not alertmanager_port:
        return prometheus(folder, config.partition("alerting:")[0])
    return prometheus(folder, config.replace(":9093", f":{alertmanager_port}"))


def load_export(db, folder):
    exported = monitor("export", "--db", db, "--format", "openmetrics").stdout
    (folder / "history.txt").write_text(exported)
    load = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics", "history.txt", "data"]
    subprocess.run(load, cwd=folder, check=True, capture_output=True)


def test_an_alert_fires_and_resolves_through_the_whole_chain(watch, incoming, receiver, tmp_path):
    """Both ways at once: through Prometheus's rule, and from the daemon to Alertmanager."""

    def told(status):
        alerts = (alert for message in receiver.messages for alert in message["alerts"])
        return {each["labels"]["alertname"]: each for each in alerts if each["status"] == status}

    both = {"MonitorAlert", "accuracy_drop"}
    with alertmanager(tmp_path, receiver) as manager:
        url = {"MONITOR_ALERTMANAGERS__MAIN__URL": f"http://127.0.0.1:{manager.port}"}
        daemon = watch("--window", 200, "--stream", AWKWARD_NAME, environment=url | NO_CLASS_RULES)
        with scraping(daemon, tmp_path, manager.port):
            write_digits(incoming, 200, severity=1)
            wait_for(lambda: told("firing").keys() == both)
            assert not told("resolved")
            write_digits(incoming, 200, start=200)
            wait_for(lambda: told("resolved").keys() == both)
    assert {each["labels"]["stream"] for each in told("firing").values()} == {AWKWARD_NAME}
    direct = told("firing")["accuracy_drop"]
    assert "90% interval" in direct["annotations"]["summary"]
    assert direct["generatorURL"] == f"http://{daemon.address}/#/windows/1"


def test_an_alertmanager_that_restarts_is_reminded(database, scorer, incoming, receiver, tmp_path):
    write_digits(incoming, 200, severity=1)
    stream = Driver(database, scorer, StreamSettings(watch=incoming, window={"size": 200}))
    stream.run_until(stream.paged)
    stream.source.close()
    with alertmanager(tmp_path, receiver) as manager:
        url, now = f"http://127.0.0.1:{manager.port}", [0]
        courier = Courier(
            database, [stream.totals.id], AlertmanagerChannel("a", url), lambda: now[0]
        )
        counts = []
        for now[0] in (0, 30, 60):
            manager.stop()
            manager.start()
            courier.remind()
            alerts = httpx.get(f"{url}/api/v2/alerts").json()
            counts.append(sum(each["labels"]["alertname"] == "accuracy_drop" for each in alerts))
    assert counts == [1, 0, 1]


def test_one_fault_that_fires_three_rules_pages_once(receiver, tmp_path):
    drops = ("accuracy_drop", "recall_drop", "precision_drop")
    fired = {"all": drops, "classes": drops[1:], "precision": drops[2:]}
    with alertmanager(tmp_path, receiver) as manager:
        url = f"http://127.0.0.1:{manager.port}"
        for stream, rules in fired.items():
            for rule in rules:
                message = compose_test(url, time.time()) | {"rule": rule, "stream": stream}
                AlertmanagerChannel("a", url).send(message)

        def paging():
            alerts = httpx.get(f"{url}/api/v2/alerts", params={"inhibited": "false"}).json()
            return {(each["labels"]["stream"], each["labels"]["alertname"]) for each in alerts}

        wait_for(lambda: paging() == {(stream, rules[0]) for stream, rules in fired.items()})


def test_alertmanager_takes_a_message_from_before_the_clock_was_set_back(receiver, tmp_path):
    with alertmanager(tmp_path, receiver) as manager:
        url = f"http://127.0.0.1:{manager.port}"
        AlertmanagerChannel("a", url).send(compose_test(url, time.time() + 400 * 86400))
        assert len(httpx.get(f"{url}/api/v2/alerts").json()) == 1


def test_every_query_of_the_dashboard_has_data(watch, incoming, database, db, tmp_path):
    with database.writing() as connection:
        old = history.ensure_stream(connection, "default", AWKWARD_NAME, "abc")
        classes = {"3": {"images": 50, "share": 0.1, "recall": 0.9, "precision": 0.8}}
        window = window_result(last_image_at=time.time() - 600, classes=classes)
        history.add_window(connection, old, window, ROWS)
    load_export(db, tmp_path)
    daemon = watch("--window", 200, "--stream", AWKWARD_NAME)
    write_digits(incoming, 200)
    daemon.wait_for_scored(200)
    drawn = monitor("sample", "--db", db).stdout
    (tmp_path / "labels.csv").write_text(drawn.replace(",\n", ",3\n"))
    monitor("label", "--db", db, tmp_path / "labels.csv")

    dashboard = json.loads((DEPLOY / "grafana/monitor.json").read_text())
    values = {"model": "default", "stream": ".+", "__interval": "1h", "__rate_interval": "1m"}
    values["class"] = ".+"
    choices = {"model": {"default"}, "stream": {AWKWARD_NAME}, "class": set("0123456789")}
    with scraping(daemon, tmp_path) as query:
        for panel in dashboard["panels"]:
            for target in panel["targets"]:
                wait_for(partial(query, Template(target["expr"]).substitute(values)), 30)
        for variable in dashboard["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            found = {each["metric"][label] for each in query(Template(series).substitute(values))}
            assert found == choices[variable["name"]]
        names = {each["metric"]["__name__"] for each in query('{__name__=~"monitor_.*"}')}
    rules = "".join(path.read_text() for path in (DEPLOY / "prometheus").glob("*.rules.yml"))
    assert set(re.findall(r"monitor_\w+", rules)) <= names
    documented = (ROOT / "docs/metrics.md").read_text()
    assert [
        name for name in names if re.sub("_(bucket|sum|count)$", "", name) not in documented
    ] == []
    lint = [program("promtool"), "check", "metrics"]
    subprocess.run(lint, input=daemon.get("/metrics").content, check=True)


def test_the_rules_pass_their_tests():
    command = [program("promtool"), "test", "rules", "rules.test.yml"]
    subprocess.run(command, cwd=DEPLOY / "prometheus", check=True)


def test_the_example_routes_warnings_away_from_the_person_on_call():
    config = f"--config.file={DEPLOY / 'compose/alertmanager.yml'}"
    for severity, name in (("warning", "warnings"), ("critical", "on-call")):
        route = ("config", "routes", "test", config, f"--verify.receivers={name}")
        subprocess.run([program("amtool"), *route, f"severity={severity}"], check=True)


def test_an_export_loads_with_every_window(database, db, tmp_path):
    with database.writing() as connection:
        stream = history.ensure_stream(connection, "m", AWKWARD_NAME, "abc")
        for offset, estimate in ((60, 0.7), (0, 0.9), (0, 0.8), (30, None)):
            history.add_window(
                connection, stream, window_result(estimate, last_image_at=1.7e9 + offset), ROWS
            )
    load_export(db, tmp_path)
    with prometheus(tmp_path, "") as query:
        (series,) = wait_for(lambda: query("monitor_estimated_accuracy_ratio[1h]", time=1.7e9 + 99))
    assert series["metric"]["stream"] == AWKWARD_NAME
    assert [value for _, value in series["values"]] == ["0.9", "0.8", "0.7"]


def test_the_configs_that_compose_mounts_are_valid(tmp_path):
    assert load_settings(Flags(config=DEPLOY / "compose/monitor/monitor.toml")).alertmanagers
    for path in (DEPLOY / "compose/prometheus.yml", DEPLOY / "prometheus/health.rules.yml"):
        shutil.copy(path, tmp_path)
    subprocess.run(
        [program("promtool"), "check", "config", "prometheus.yml"], cwd=tmp_path, check=True
    )
    subprocess.run(
        [program("amtool"), "check-config", DEPLOY / "compose/alertmanager.yml"], check=True
    )
