"""`monitor test-alert`, and Apprise against a receiver on loopback."""

import io
import logging
import re
import time

import pytest
from apprise.plugins import pagerduty

from alerts.channels.alertmanager import AlertmanagerChannel
from alerts.channels.apprise import AppriseChannel
from alerts.channels.base import Blame, Undelivered
from alerts.channels.webhook import WebhookChannel
from alerts.delivery import Courier
from alerts.message import Why, compose
from alerts.rules import WARNINGS
from storage import alerting, history
from storage.records import AlertState, Stream
from tests.helpers import ROOT, free_port, json_lines, monitor, refusal, window_result


def message(firing=True, stream="dock", rule="accuracy_drop"):
    names, state = Stream(1, "m", stream, "", 0, 0, 0, 0, 0), AlertState(firing, 0, summary="low")
    return compose(names, rule, state, window_result(), Why("http://x/#/1"), time.time())


def test_a_test_alert_reaches_each_channel_and_names_the_one_that_failed(receiver, tmp_path):
    (tmp_path / "monitor.toml").write_text(
        f'webhooks.good.url = "{receiver.url}"\n'
        f'apprise.chat.url = "{receiver.url.replace("http", "json")}"\n'
        f'alertmanagers.gone.url = "http://me:s3cret@127.0.0.1:{free_port()}"\n'
    )
    done = monitor("test-alert", cwd=tmp_path, check=False)
    verdicts = [line.split()[:2] for line in done.stdout.splitlines()]
    assert verdicts == [
        ["ok", "webhook:good"],
        ["FAIL", "alertmanager:gone:"],
        ["ok", "apprise:chat"],
    ]
    assert done.returncode == 1
    assert "s3cret" not in done.stdout + done.stderr
    assert ["nothing is wrong" in str(each) for each in receiver.messages] == [True, True]
    monitor("test-alert", "--channel", "good", cwd=tmp_path)


def test_a_name_mentions_nobody_in_a_chat_and_the_link_stays_whole(receiver):
    channel = AppriseChannel("a", receiver.url.replace("http", "json"))
    channel.send(message(stream="<!channel> @all [a](http://b)"))
    (sent,) = receiver.messages
    assert not any(each in sent["title"] + sent["message"] for each in ("<!", "@a", "](", "://b"))
    assert (sent["type"], sent["message"].splitlines()[-1]) == ("failure", "http://x/#/1")


def channels_to(receiver):
    chat = AppriseChannel("a", receiver.url.replace("http", "json"))
    return WebhookChannel("a", receiver.url), chat, AlertmanagerChannel("a", receiver.url)


@pytest.mark.parametrize(
    ("rule", "firing", "severity", "kind"),
    [
        ("accuracy_drop", True, "critical", "failure"),
        ("unverified", True, "warning", "warning"),
        ("unverified", False, "warning", "success"),
    ],
)
def test_each_channel_passes_on_the_severity(receiver, rule, firing, severity, kind):
    for channel in channels_to(receiver):
        channel.send(message(firing, rule=rule))
    webhook, chat, (alert,) = receiver.messages
    assert (webhook["severity"], alert["labels"]["severity"]) == (severity, severity)
    assert chat["type"] == kind


def test_a_stored_message_with_no_severity_is_delivered_and_reminded_as_critical(
    database, receiver
):
    old, channels = message(), channels_to(receiver)
    del old["severity"]
    with database.writing() as connection:
        stream = history.ensure_stream(connection, "m", "dock")
        state = AlertState(True, 0, announced=True, message=old)
        alerting.save_states(connection, stream, {"accuracy_drop": state})
        for channel in channels:
            alerting.enqueue(connection, stream, channel.name, old)
    for courier in (Courier(database, [stream.id], each) for each in channels):
        courier.deliver_next()
        courier.remind()
    webhook, chat, (alert,), (reminder,) = receiver.messages
    assert (webhook["severity"], chat["type"]) == ("critical", "failure")
    assert alert["labels"]["severity"] == reminder["labels"]["severity"] == "critical"


def test_the_relay_rules_name_the_same_warnings_as_the_daemon():
    relay = (ROOT / "deploy/prometheus/relay.rules.yml").read_text()
    matched = re.findall(r'rule[=!]~"(.*?)"', relay)
    assert [set(each.split("|")) for each in matched] == [WARNINGS, WARNINGS]


def test_a_failure_is_retried_and_holds_no_secret(receiver, monkeypatch):
    # Not caplog, which also listens to loggers that pass nothing on.
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log := io.StringIO())])
    receiver.status = 503
    with pytest.raises(Undelivered, match="HTTP 503") as caught:
        AppriseChannel("a", receiver.url.replace("http", "json")).send(message())
    assert caught.value.blame is Blame.OUTAGE
    assert "s3cret" not in log.getvalue()


def test_pagerduty_resolves_the_incident_that_it_opened(receiver, monkeypatch):
    for region in pagerduty.PAGERDUTY_API_LOOKUP:
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, region, receiver.url)
    channel = AppriseChannel("a", "pagerduty://integration@key")
    for each in (message(), message(stream="other"), message(firing=False)):
        channel.send(each)
    first, other, last = receiver.messages
    assert (first["event_action"], last["event_action"]) == ("trigger", "resolve")
    assert first["dedup_key"] == last["dedup_key"] != other["dedup_key"]
    channel.send(message(rule="unverified"))
    warning = receiver.messages[-1]
    assert (warning["event_action"], warning["payload"]["severity"]) == ("trigger", "warning")


def test_retiring_a_stream_resolves_its_alerts_once_no_daemon_has_it(
    database, db, receiver, tmp_path
):
    (tmp_path / "monitor.toml").write_text(f'db = "{db}"\nwebhooks.a.url = "{receiver.url}"')
    with database.writing() as connection:
        stream = history.ensure_stream(connection, "m", "old")
        alerting.save_states(connection, stream, {"no_data": AlertState(True, 0, announced=True)})
    with database.claim(stream):
        assert "another monitor process" in refusal("retire", "--stream", "old", cwd=tmp_path)
    monitor("retire", "--stream", "old", cwd=tmp_path)
    assert receiver.events() == [("no_data", "resolved")]
    assert json_lines("status", "--db", db, "--json")[0]["firing"] == []
