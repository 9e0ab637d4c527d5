import json
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from monitor.bundle.bundle import load_bundle
from monitor.demo.digits import split_digits, write_labelled
from monitor.scorer import Scorer
from storage.database import Database
from tests.helpers import Daemon, monitor


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    write_labelled(split_digits()[0], folder)
    return folder


@pytest.fixture(scope="session")
def training(labelled, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained") / "bundle"
    return out, monitor(
        "train", "--data", labelled, "--out", out, "--epochs", 60, "--sets", 204, "--offline"
    )


@pytest.fixture(scope="session")
def bundle(training):
    return training[0]


@pytest.fixture(scope="session")
def scorer(bundle):
    return Scorer(load_bundle(bundle))


@pytest.fixture
def db(tmp_path):
    return f"sqlite:///{tmp_path}/monitor.db"


@pytest.fixture
def database(db):
    with Database(db) as database:
        yield database


@pytest.fixture
def incoming(tmp_path):
    (tmp_path / "incoming").mkdir()
    return tmp_path / "incoming"


@pytest.fixture
def start_daemon(tmp_path):
    daemons = []

    def start(*arguments):
        daemons.append(Daemon(tmp_path, arguments))
        daemons[-1].wait_until_serving()
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.stop(signal.SIGKILL)


@pytest.fixture
def watch(start_daemon, bundle, incoming, db):
    """Starts a daemon on `incoming`."""
    return lambda *more: start_daemon("--bundle", bundle, "--watch", incoming, "--db", db, *more)


@pytest.fixture
def receiver():
    """A webhook receiver. It answers with `status`, and keeps what it accepted in `messages`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.status
            if status == 200:
                server.messages.append(message)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.messages = 200, []
        server.url = f"http://127.0.0.1:{server.server_port}/hook/s3cret"
        server.events = lambda: [(each["rule"], each["status"]) for each in server.messages]
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()
