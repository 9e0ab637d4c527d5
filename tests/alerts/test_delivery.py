"""Each page arrives once, whatever its receiver or the other recipients do."""

import itertools
import json
import re
import threading
import time
from socketserver import BaseRequestHandler
from urllib.parse import urlsplit

import pytest
import requests
from apprise.plugins import N_MGR

from alerts.channels import apprise, incidents, webhook
from alerts.channels.alertmanager import AlertmanagerChannel
from alerts.channels.apprise import AppriseChannel
from alerts.channels.base import Blame, Undelivered
from alerts.channels.webhook import WebhookChannel
from alerts.delivery import Courier
from alerts.message import compose_test
from storage import alerting, history
from tests.alerts.receivers import Http, Smtp, serving
from tests.alerts.test_channels import message


@pytest.fixture(autouse=True)
def unthrottled(monkeypatch):
    monkeypatch.setattr("apprise.URLBase.throttle", lambda *_, **__: None)


@pytest.fixture
def http():
    with serving(Http) as server:
        yield server


@pytest.fixture
def deliver(database):
    """Queues an alert for each stream named, then runs a new courier through some retries."""

    def deliver(channel, *names):
        with database.writing() as connection:
            stream = history.ensure_stream(connection, "m", "s")
            for name in names:
                alerting.enqueue(connection, stream, channel.name, message(stream=name))
        now = 0
        courier = Courier(database, [stream.id], channel, lambda: now)
        while (now := now + 60) <= 240:
            while courier.deliver_next():
                pass
        return courier

    return deliver


def pages(server, recipient=""):
    taken = [text for name, text in server.taken if recipient in name]
    return [re.search(r"on m/(\w+)", text)[1] for text in taken]


@pytest.fixture(params=["webhook", "apprise"])
def single(request, http):
    if request.param == "webhook":
        return WebhookChannel("a", f"http://{http.address}")
    return AppriseChannel("a", f"json://{http.address}")


@pytest.mark.parametrize("status", [400, 403, 404])
def test_refused_messages_hold_up_no_later_one(deliver, http, single, status):
    http.answer = lambda _, text: status if "m/bad" in text else None
    courier = deliver(single, "bad1", "bad2", "first", "second")
    assert pages(http) == ["first", "second"]
    assert (courier.pending, courier.rejected, courier.problem) == (0, 2, None)


@pytest.mark.parametrize("status", [401, 404, 429, 503])
def test_a_receiver_that_takes_nothing_for_a_while_loses_nothing(deliver, http, single, status):
    http.answer = lambda *_: status
    assert f"HTTP {status}" in deliver(single, "first", "second").problem
    http.answer = lambda *_: None
    assert deliver(single, "third").rejected == 0
    assert pages(http) == ["first", "second", "third"]


def test_one_stray_refusal_loses_nothing(deliver, http, single):
    answers = iter([404])
    http.answer = lambda *_: next(answers, None)
    deliver(single, "first", "second")
    assert pages(http) == ["first", "second"]


@pytest.fixture(params=["http", "to", "cc"])
def several(request):
    """A channel to ann, bob and cat, its server, and the statuses for refusing and for down."""
    with serving(Http if request.param == "http" else Smtp) as server:
        if request.param == "http":
            url, statuses = f"ntfy://{server.address}/ann/bob/cat?mode=private", (403, 503)
        else:
            others = {"to": ",bob@x.test,", "cc": "&cc=bob@x.test&bcc="}[request.param]
            url = f"mailto://{server.address}?from=m@x.test&to=ann@x.test{others}cat@x.test"
            statuses = (550, 451)
        yield AppriseChannel("a", url), server, *statuses


def fail_bob(server, status):
    server.answer = lambda name, text: status if name == "bob" or '"bob"' in text else None


def pages_of(server):
    """By recipient, whom ntfy names in the body."""
    found = {"ann": [], "bob": [], "cat": []}
    for name, text in server.taken:
        whose = name if name in found else json.loads(text)["topic"]
        found[whose].append(re.search(r"on m/(\w+)", text)[1])
    return found


def test_a_recipient_that_refuses_costs_the_others_nothing(deliver, several):
    channel, server, refusing, _ = several
    fail_bob(server, refusing)
    courier = deliver(channel, "first", "second")
    assert pages_of(server) == {"ann": ["first", "second"], "bob": [], "cat": ["first", "second"]}
    assert (courier.pending, courier.rejected) == (0, 2)


def test_a_recipient_that_is_down_catches_up_in_order_after_a_restart(deliver, several):
    channel, server, _, down = several
    fail_bob(server, down)
    assert "some of the recipients" in deliver(channel, "first", "second").problem
    assert pages_of(server) == {"ann": ["first", "second"], "bob": [], "cat": ["first", "second"]}
    # Bob comes back just after one more failure, when the next message could overtake.
    answers = iter([down])
    server.answer = lambda name, text: (name == "bob" or '"bob"' in text) and next(answers, None)
    courier = deliver(channel, "third")
    assert list(pages_of(server).values()) == [["first", "second", "third"]] * 3
    assert (courier.pending, courier.rejected, courier.problem) == (0, 0, None)


@pytest.fixture
def services(http, monkeypatch):
    """Sends what is meant for any service to the receiver on loopback."""
    request = requests.Session.request

    def locally(self, method, url, **options):
        return request(self, method, f"http://{http.address}{urlsplit(url).path}", **options)

    monkeypatch.setattr(requests.Session, "request", locally)
    return http


INCIDENT_URLS = {
    "amonit://token123@site": '"resolve"',
    "firehydrant://token": "CLOSED",
    "goalert://host.test/01234567-89ab-4def-8123-456789abcdef": "close",
    "ilert://key": '"RESOLVE"',
    "incidentio://SOURCE/token": '"resolved"',
    "jira://key": "/close?identifierType=alias",
    "opsgenie://key/@ann/@bob?entity=line": "/close?identifierType=alias",
    "opsimate://key@host.test": '"resolved"',
    "pagerduty://integration@key": '"resolve"',
    "pagertree://int_1234567": '"resolve"',
    "signl4://secret?status=new": '"resolved"',
    "splunk://route@key": "RECOVERY",
    "squadcast://key": '"resolve"',
    "teampager://0123456789/tpwh_abc": '"resolved"',
    "victorops://route@key/mine?action=critical": "RECOVERY",
}


@pytest.mark.parametrize(("url", "closing"), INCIDENT_URLS.items())
def test_a_resolve_closes_its_own_incident_after_a_restart(services, url, closing):
    for each in (message(), message(stream="other"), message(firing=False)):
        AppriseChannel("a", url).send(each)
    sent = [path + text for path, text in services.taken]
    first, other, last = (re.search("[0-9a-f]{64}", each)[0] for each in sent)
    assert first == last != other
    assert [closing in each for each in sent] == [False, False, True]


def test_only_those_services_are_taken_to_keep_incidents():
    tried = {N_MGR[url.partition(":")[0]] for url in INCIDENT_URLS}
    assert set(filter(incidents.keeps_incidents, N_MGR.plugins())) == tried


def test_a_resolve_that_sent_nothing_is_not_delivered(services, monkeypatch):
    monkeypatch.setattr(incidents, "_address_by_alias", lambda service: None)
    with pytest.raises(Undelivered, match="sent nothing"):
        AppriseChannel("a", "opsgenie://key").send(message(firing=False))


def test_each_test_alert_is_a_new_incident(services):
    for _ in range(2):
        AppriseChannel("a", "splunk://route@key").send(compose_test("", 0))
    assert len({json.loads(text)["entity_id"] for _, text in services.taken}) == 2


def test_the_old_url_for_teams_names_the_new_one():
    with pytest.raises(ValueError, match="use workflows://"):
        AppriseChannel("a", "msteams://a/b/c")


@pytest.mark.parametrize(
    ("kind", "url", "opening"),
    [
        (WebhookChannel, "http://{}", b"HTTP/1.1 2"),
        (AlertmanagerChannel, "http://{}", b"HTTP/1.1 200 OK\r\nX: "),
        (AppriseChannel, "json://{}", b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n"),
        (AppriseChannel, "mailto://{}?from=m@x.test", b"2"),
    ],
)
def test_a_receiver_that_drips_is_hung_up_on(monkeypatch, kind, url, opening):
    hung_up = threading.Event()

    class Drip(BaseRequestHandler):
        def handle(self):
            try:
                for data in itertools.chain([opening], [b"0"] * 500):
                    self.request.sendall(data)
                    time.sleep(0.02)
            except OSError:
                hung_up.set()

    for module in (webhook, apprise):
        monkeypatch.setattr(module, "DEADLINE_SECONDS", 0.5)
    with serving(Drip) as server, pytest.raises(Undelivered, match="no whole answer") as caught:
        kind("a", url.format(server.address)).send(message())
    assert caught.value.blame is Blame.OUTAGE
    assert hung_up.wait(20)
