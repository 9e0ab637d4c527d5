"""systemd, Docker, reloading, `init` and `check`."""

import json
import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from monitor.common.errors import MonitorError
from monitor.config.alert_channels import open_channels
from monitor.config.loading import Flags, load_settings
from monitor.config.settings import AlertSettings
from storage import history
from tests.helpers import (
    MONITOR,
    ROOT,
    free_port,
    monitor,
    program,
    refusal,
    wait_for,
    write_digits,
)

DEPLOY = ROOT / "deploy"
WATCH = 'streams.s.watch = "incoming"'


def test_systemd_accepts_the_unit_and_finds_it_hardened(tmp_path):
    unit = tmp_path / "monitor.service"
    text = (DEPLOY / "monitor.service").read_text()
    unit.write_text(text.replace("/opt/monitor/bin/monitor", sys.executable))
    for check in (
        ("verify", "--recursive-errors=no"),
        ("security", "--offline=true", "--threshold=30"),
    ):
        done = subprocess.run([program("systemd-analyze"), *check, unit], capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")


def test_systemd_accepts_the_unit_for_nvidias_devices(tmp_path):
    unit = tmp_path / "monitor-nvidia.service"
    unit.write_text(re.sub(r"/usr/bin/\S+", sys.executable, (DEPLOY / unit.name).read_text()))
    command = [program("systemd-analyze"), "verify", "--recursive-errors=no", unit]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.fixture
def systemd(tmp_path):
    """A notify socket. Gives the list that its messages go to, and the variables that name it."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        name = f"monitor-test-{free_port()}"
        listener.bind(f"\0{name}")
        listener.settimeout(0.1)
        messages, stop = [], threading.Event()

        def listen():
            while not stop.is_set():
                with suppress(TimeoutError):
                    messages.append(listener.recv(4096).decode())

        thread = threading.Thread(target=listen)
        thread.start()
        yield messages, {"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "400000"}
        stop.set()
        thread.join()


def test_the_watchdog_is_fed_only_while_scoring_moves(systemd, watch, incoming, database):
    messages, environment = systemd
    daemon = watch("--window", 30, "--log-format", "json", environment=environment)
    wait_for(lambda: len(messages) > 2)
    assert messages[0].startswith("READY=1\nSTATUS=Serving")
    with closing(sqlite3.connect(database.name, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        write_digits(incoming, 30)
        wait_for(lambda: daemon.metric("stage_seconds_count", stage="estimate"))
        # All that was sent before this mark has arrived once it has.
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(b"mark", environment["NOTIFY_SOCKET"].replace("@", "\0"))
        wait_for(lambda: "mark" in messages)
        # This tests for silence, so it has to last: the lock is held for several watchdog periods.
        time.sleep(1.5)
        assert (messages[-1], daemon.get("/metrics").status_code) == ("mark", 200)
    wait_for(lambda: messages[-1] == "WATCHDOG=1")

    docker = (DEPLOY / "Dockerfile").read_text()
    _, *health_check = json.loads(re.search(r'CMD (\["python".*)', docker)[1])
    probe = {"args": [sys.executable, *health_check], "env": {"MONITOR_LISTEN": daemon.address}}
    assert subprocess.run(**probe).returncode == 0
    assert daemon.stop() == 0
    assert subprocess.run(**probe, capture_output=True).returncode == 1
    wait_for(lambda: messages[-1] == "STOPPING=1")
    lines = map(json.loads, daemon.log.splitlines())
    assert {each["level"] for each in lines if "locked" not in each["message"]} == {"info"}


def test_a_reload_takes_a_good_config_and_keeps_the_old_one_for_a_bad(
    systemd, start_daemon, configure, incoming, database, tmp_path
):
    messages, environment = systemd
    configure(WATCH)
    daemon = start_daemon(environment=environment)
    write_digits(incoming, 150)
    daemon.wait_for_scored(100)

    def reload(*lines):
        configure(*lines)
        messages.clear()
        daemon.process.send_signal(signal.SIGHUP)
        (ready,) = wait_for(lambda: [each for each in messages if each.startswith("READY=1")])
        assert "RELOADING=1" in messages
        return ready

    assert "unknown key models.m.typo" in reload(WATCH, "typo = 1")
    assert "no such folder" in reload('streams.s.watch = "~nobody-at-all/x"')
    assert "no bundle folder" in reload(WATCH, "[models.n]", 'bundle = "gone"', WATCH)
    with database.writing() as connection:
        taken = history.ensure_stream(connection, "m", "t")
    with database.claim(taken):
        assert "another monitor process" in reload(WATCH, "streams.t.http = true")
    assert daemon.metric("config_reload_ok") == 0
    write_digits(incoming, 100, start=150)
    daemon.wait_for_scored(200)

    assert "Serving" in reload(
        WATCH, "streams.t.http = true", "alerts.decline = 0.02", "window.size = 50"
    )
    daemon.wait_for_scored(250, stream="s")
    assert daemon.metric("config_reload_ok") == 1
    assert daemon.metric("alert_firing", stream="t", rule="decline") == 0
    assert daemon.post("/api/v1/streams/t/images", content=b"x").status_code == 202


def test_the_compose_files_reload_reaches_a_daemon_that_is_process_1(configure, incoming, tmp_path):
    container = [program("unshare"), "--map-root-user", "--pid", "--fork", "--kill-child"]
    if subprocess.run([*container, "true"]).returncode:
        pytest.skip("this user cannot make namespaces")
    reload = re.search(r"compose exec monitor (.*)", (DEPLOY / "compose/compose.yaml").read_text())
    # The command waits inside the namespace for a line, so the only process 1 it sees is ours.
    script = f'exec 3<&0; (read line <&3 && {reload[1]}) & exec "$@"'
    run = [*MONITOR, "run", "--listen", "127.0.0.1:0"]
    configure(WATCH)
    with (log := tmp_path / "log").open("w") as errors:
        options = {"cwd": tmp_path, "stdin": subprocess.PIPE, "stderr": errors, "bufsize": 0}
        with subprocess.Popen([*container, "sh", "-c", script, "sh", *run], **options) as daemon:
            try:
                wait_for(lambda: "Serving" in log.read_text())
                daemon.stdin.write(b"now\n")
                wait_for(lambda: "Reloaded" in log.read_text())
            finally:
                daemon.kill()


def test_init_writes_a_config_that_passes_check_and_check_changes_nothing(
    bundle, incoming, tmp_path
):
    monitor("init", "--bundle", bundle, "--watch", incoming, cwd=tmp_path)
    assert "exists already" in refusal("init", cwd=tmp_path)
    lines = monitor("check", cwd=tmp_path).stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [
        ["ok", name] for name in ("config:", "database:", "bundle", "source")
    ]
    assert sorted(os.listdir(tmp_path)) == ["incoming", "monitor.toml"]


def test_every_setting_in_the_template_is_valid_once_it_is_switched_on(tmp_path):
    monitor("init", cwd=tmp_path)
    config = tmp_path / "monitor.toml"
    config.write_text(re.sub(r"^#(?=\S)", "", config.read_text(), flags=re.M))
    settings = load_settings(Flags(config=config))
    assert len(open_channels(settings)) == 3
    assert settings.alerts.model_fields_set == set(AlertSettings.model_fields)


def test_check_names_every_fault_and_no_password(configure, tmp_path):
    away = f"me:s3cret@127.0.0.1:{free_port()}"
    configure(
        f'streams.a.redis = {{ url = "redis://{away}", key = "k" }}',
        f'streams.b.video = "rtsp://{away}/password=s3cret"',
    )
    done = monitor(
        "check", "--db", f"postgresql://{away}/x", "--device", "cuda:9", cwd=tmp_path, check=False
    )
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["ok", *["FAIL"] * 4]
    assert (done.returncode, "s3cret" in done.stdout + done.stderr) == (1, False)


def test_the_environment_is_between_the_file_and_the_flags(configure, tmp_path, monkeypatch):
    configure(WATCH, "[webhooks.On-Call]")
    for name, value in {
        "MONITOR_WINDOW__SIZE": "70",
        "MONITOR_WEBHOOKS__ON_CALL__URL": "http://new/",
        "MONITOR_TOKEN": "1234567890123456",
        "MONITOR_ALERTS__NO_DATA": "false",
        "MONITOR_DEVICE": "cuda",
        "MONITOR_PORT": "tcp://10.0.0.1:9753",
    }.items():
        monkeypatch.setenv(name, value)
    flags = Flags(config=tmp_path / "monitor.toml", device="cpu")
    settings = load_settings(flags)
    stream = settings.models["m"].streams["s"]
    assert (stream.window.size, stream.alerts.no_data, settings.device) == (70, None, "cpu")
    assert {name: each.url.host for name, each in settings.webhooks.items()} == {"On-Call": "new"}
    monkeypatch.setenv("MONITOR_TOKEN", "s3cret")
    with pytest.raises(MonitorError, match=r"toml, MONITOR_TOKEN: .*16 or more") as caught:
        load_settings(flags)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("more", [(), ("-f", "compose.cuda.yaml")])
def test_the_compose_file_resolves_and_insists_on_its_secrets(tmp_path, more):
    command = [program("docker-compose"), "-f", "compose.yaml", *more, "config", "--format", "json"]
    paths = {"BUNDLE": str(tmp_path), "IMAGES": str(tmp_path), "GRAFANA_PASSWORD": "x"}
    paths["CUDA"] = "cu126"
    options = {"cwd": DEPLOY / "compose", "capture_output": True, "text": True}
    assert "MONITOR_TOKEN" in subprocess.run(command, env=paths, **options).stderr
    done = subprocess.run(command, env=paths | {"MONITOR_TOKEN": "x"}, check=True, **options)
    services = json.loads(done.stdout)["services"]
    assert services.keys() == {"monitor", "prometheus", "alertmanager", "grafana"}
    assert services["monitor"]["build"].get("args", {}).get("CUDA") == ("cu126" if more else None)
    assert services["monitor"]["environment"].get("MONITOR_DEVICE") == ("cuda" if more else None)
    for service in services.values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        assert all(
            Path(each["source"]).exists() for each in service["volumes"] if each["type"] == "bind"
        )
