"""The real daemon, as a process."""

import os
import signal

import pytest

from tests.helpers import (
    NO_CLASS_RULES,
    digit_images,
    encoded,
    json_lines,
    monitor,
    refusal,
    wait_for,
    write_digits,
)

FIGURES = ("images", "unreadable", "contrastive_accuracy", "estimated_accuracy", "lower", "upper")


def test_an_alert_fires_survives_a_restart_and_resolves(watch, incoming, receiver, db):
    flags = ("--window", 200, "--webhook", receiver.url, "--accuracy-below", 0.8)
    daemon = watch(*flags, environment=NO_CLASS_RULES)
    assert daemon.get("/healthz").status_code == 200
    assert daemon.metric("estimated_accuracy_ratio") is None
    files = {path: path.stat() for path in write_digits(incoming, 400)}
    daemon.wait_for_scored(400)
    assert daemon.metric("estimated_accuracy_ratio") > 0.9
    assert daemon.metric("alert_firing", rule="accuracy_drop") == 0

    write_digits(incoming, 200, severity=1, start=400)
    daemon.wait_for_scored(600)
    wait_for(lambda: len(receiver.events()) == 2)
    assert daemon.metric("alert_firing", rule="accuracy_drop") == 1
    assert receiver.messages[0]["estimated_accuracy"] == daemon.metric("estimated_accuracy_ratio")
    assert daemon.stop() == 0
    assert "FIRING accuracy_drop on default/default" in daemon.log
    assert "scoring on cpu (OpenVINO" in daemon.log
    assert "s3cret" not in daemon.log
    assert json_lines("status", "--db", db, "--json")[0]["firing"] == [
        "accuracy_below",
        "accuracy_drop",
    ]

    daemon = watch(*flags, environment=NO_CLASS_RULES)
    assert daemon.metric("alert_firing", rule="accuracy_drop") == 1
    write_digits(incoming, 200, start=600)
    daemon.wait_for_scored(800)
    wait_for(lambda: len(receiver.events()) == 4)
    rules = ("accuracy_drop", "accuracy_below")
    assert receiver.events() == [
        (rule, state) for state in ("firing", "resolved") for rule in rules
    ]
    assert daemon.metric("windows_total") == 4
    assert all(path.stat().st_ctime_ns == stat.st_ctime_ns for path, stat in files.items())


def test_the_gauge_counts_a_notification_at_once_and_a_stop_delivers_all(watch, incoming, receiver):
    receiver.status = 503
    flags = ("--window", 200, "--webhook", receiver.url, "--accuracy-below", 0.8)
    daemon = watch(*flags, environment=NO_CLASS_RULES)
    write_digits(incoming, 200, severity=1, start=400)
    daemon.wait_for_metric("alert_firing", 1, rule="accuracy_drop")
    assert daemon.metric("pending_notifications", channel="webhook:default") == 2
    receiver.status = 200
    assert daemon.stop() == 0
    assert set(receiver.events()) == {("accuracy_drop", "firing"), ("accuracy_below", "firing")}


@pytest.mark.fp32
def test_estimate_run_and_backfill_agree(watch, bundle, incoming, db):
    daemon = watch("--window", 100)
    (incoming / "00000-broken.png").write_bytes(b"junk")

    def taken_in():
        return daemon.metric("images_total", outcome="scored") + daemon.metric("backlog_images")

    # The daemon takes in each burst before the next, so its batches differ from `estimate`'s.
    for start in range(0, 300, 60):
        write_digits(incoming, 60, severity=start / 400, start=start)
        wait_for(lambda written=start + 60: taken_in() >= written)
    daemon.wait_for_scored(300)
    gauge = daemon.metric("last_window_timestamp_seconds")
    monitor("backfill", "--bundle", bundle, "--db", db, "--window", 100, incoming)
    once = json_lines("estimate", "--bundle", bundle, "--window", 100, "--json", incoming)
    stored = json_lines("export", "--db", db, "--format", "jsonl")
    assert [window["unreadable"] for window in once] == [1, 0, 0]
    for origin in ("live", "backfill"):
        figures = [w[name] for w in stored if w["origin"] == origin for name in FIGURES]
        assert figures == pytest.approx([w[name] for w in once for name in FIGURES], abs=1e-4)
    assert daemon.metric("last_window_timestamp_seconds") == gauge


def test_models_streams_and_kinds_of_window_from_one_config(
    start_daemon, bundle, tmp_path, receiver
):
    for name in ("counted", "timed", "dropped"):
        (tmp_path / name).mkdir()
    (tmp_path / "monitor.toml").write_text(f"""
        webhooks.team.url = "{receiver.url}"
        [models.a]
        bundle = "{bundle}"
        streams.counted = {{ watch = "counted", window = {{ timeout = "2s" }} }}
        streams.timed = {{ watch = "timed", window = {{ by = "time", every = "2s" }} }}
        [models.b]
        bundle = "{bundle}"
        streams.counted = {{ watch = "counted", alerts = {{ no_data = "1s" }} }}
        streams.dropped = {{ watch = "dropped", window = {{ by = "folder", settle = "2s" }} }}
    """)
    daemon = start_daemon()
    write_digits(tmp_path / "counted", 37)
    write_digits(tmp_path / "timed", 9)
    for day, count in (("monday", 40), ("tuesday", 50)):
        write_digits(tmp_path / day, count)
        (tmp_path / day).rename(tmp_path / "dropped" / day)
    daemon.wait_for_scored(37, model="a", stream="counted")
    daemon.wait_for_metric("backlog_images", 9, stream="timed")
    daemon.wait_for_scored(90, stream="dropped")
    assert daemon.metric("estimated_accuracy_ratio", stream="timed") is None
    write_digits(tmp_path / "timed", 21, start=9)
    daemon.wait_for_scored(30, stream="timed")
    assert daemon.metric("estimated_accuracy_ratio", stream="timed") > 0.8
    daemon.wait_for_metric("backlog_images", 37, model="b", stream="counted")
    windows = json_lines("export", "--config", tmp_path / "monitor.toml")
    assert sorted((w["folder"], w["images"]) for w in windows if w["folder"]) == [
        ("monday", 40),
        ("tuesday", 50),
    ]
    wait_for(lambda: ("no_data", "firing") in receiver.events())


def test_more_files_than_the_kernel_queues_and_a_kill_lose_and_double_nothing(watch, incoming, db):
    pictures = [encoded(image) for image in digit_images(500)]
    daemon = watch()
    daemon.process.send_signal(signal.SIGSTOP)
    for index in range(20_000):
        (incoming / f"{index}.png").write_bytes(pictures[index % 500])
    daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: daemon.metric("windows_total") >= 2)
    daemon.stop(signal.SIGKILL)
    daemon = watch()
    daemon.wait_for_scored(20_000)
    daemon.wait_for_metric("backlog_images", 0)
    assert daemon.stop(signal.SIGINT) == 0
    assert sum(window["images"] for window in json_lines("export", "--db", db)) == 20_000


def test_a_missing_root_is_not_ready_until_it_returns(watch, incoming):
    daemon = watch()
    os.rmdir(incoming)
    daemon.wait_for_metric("source_up", 0)
    assert daemon.get("/readyz").status_code == 503
    assert str(incoming) in daemon.get("/readyz").text
    incoming.mkdir()
    daemon.wait_for_metric("ready", 1)


def test_a_second_daemon_is_refused_the_port_and_the_stream(watch, bundle, incoming, db):
    daemon = watch()
    again = ("run", "--bundle", bundle, "--watch", incoming, "--db", db, "--listen")
    assert f"cannot listen on {daemon.address}" in refusal(*again, daemon.address)
    assert "another monitor process" in refusal(*again, "127.0.0.1:0")
