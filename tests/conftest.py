import json
import os
import pickle
import signal
import sys
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
from filelock import FileLock
from PIL import Image

from monitor.bundle.bundle import load_bundle
from monitor.demo.digits import split_digits, write_labelled
from monitor.sources.archives import stored
from monitor.windows.scorer import Scorer
from storage.database import Database
from tests.helpers import Daemon, figures, json_lines, monitor, write_digits
from tests.servers import starters

# Commands that run once use fp32: tests compare their figures to five digits, and under the default
# each process chooses its own precision by timing. Daemons use the default; see `start_daemon`.
os.environ.setdefault("MONITOR_PRECISION", "fp32")


def pytest_configure(config):
    config.addinivalue_line("markers", "server: needs an outside server or a browser")
    config.addinivalue_line("markers", "fp32: its daemons must match other processes' figures")


def pytest_itemcollected(item):
    """Marks the tests in tests/servers/, and those elsewhere that use PostgreSQL."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if (
        item.path.is_relative_to(Path(__file__).with_name("servers"))
        or "postgres" in item.fixturenames
        or parameters.get("either_db") == "postgres"
    ):
        item.add_marker(pytest.mark.server)


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    write_labelled(split_digits()[0], folder)
    return folder


@pytest.fixture(scope="session")
def training(labelled, tmp_path_factory):
    """Trained once for all of pytest's workers, or for all runs with TEST_BUNDLE_CACHE set."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder = Path(os.environ.get("TEST_BUNDLE_CACHE", shared))
    out, record = folder / "trained-bundle", folder / "training.pickle"
    with FileLock(folder / "training.lock"):
        if not record.exists():
            flags = ("--epochs", 60, "--sets", 204, "--offline")
            done = monitor("train", "--data", labelled, "--out", out, *flags)
            record.write_bytes(pickle.dumps(done))
    return out, pickle.loads(record.read_bytes())


@pytest.fixture(scope="session")
def bundle(training):
    return training[0]


@pytest.fixture(scope="session")
def scorer(bundle):
    return Scorer(load_bundle(bundle), precision="fp32", thumbnails=True)


@pytest.fixture(scope="session")
def sample(bundle, tmp_path_factory):
    """200 files, and what `monitor estimate` makes of them in windows of 100."""
    folder = tmp_path_factory.mktemp("sample")
    paths = write_digits(folder, 100) + write_digits(folder, 100, severity=1, start=100)
    windows = json_lines("estimate", "--bundle", bundle, "--window", 100, "--json", folder)
    expected = pytest.approx(figures(windows), abs=1e-5)
    return SimpleNamespace(folder=folder, paths=paths, figures=expected)


@pytest.fixture
def pictures(sample):
    return [Image.open(path).convert("RGB") for path in sample.paths]


@pytest.fixture(scope="session")
def postgres():
    with starters.postgres() as server:
        yield server


@pytest.fixture
def postgres_db(postgres):
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{postgres.url}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres.url}/{name}"


@pytest.fixture
def db(tmp_path):
    return f"sqlite:///{tmp_path}/monitor.db"


@pytest.fixture(params=["sqlite", "postgres"])
def either_db(request, tmp_path):
    """Runs a test twice: on SQLite, and on PostgreSQL."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_db")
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
def start_daemon(request, tmp_path):
    """Starts daemons at the default precision, as a user would.

    They keep fp32 in a test that compares their figures with another process's, which is one that
    uses `sample` or is marked `fp32`.
    """
    daemons = []
    compared = "sample" in request.fixturenames or request.node.get_closest_marker("fp32")
    precision = {} if compared else {"MONITOR_PRECISION": None}

    def start(*arguments, serving=True, ready=True, environment=None):
        daemons.append(Daemon(tmp_path, arguments, precision | (environment or {})))
        if serving:
            daemons[-1].wait_until_serving(ready)
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.stop(signal.SIGKILL)


@pytest.fixture
def configure(tmp_path, bundle, db):
    """Writes the monitor.toml that `start_daemon` reads. Its lines are in the model `m`."""

    def configure(*lines):
        start = (f'db = "{db}"', "window.size = 100", "[models.m]", f'bundle = "{bundle}"')
        (tmp_path / "monitor.toml").write_text("\n".join((*start, *lines)))

    return configure


@pytest.fixture
def watch(start_daemon, bundle, incoming, db):
    """Starts a daemon on `incoming`."""
    return lambda *more, **options: start_daemon(
        "--bundle", bundle, "--watch", incoming, "--db", db, *more, **options
    )


@pytest.fixture
def receiver():
    """A webhook receiver. It answers with `status`, and keeps what it accepted in `messages`.

    While `answering` is clear, it takes messages and hangs.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.status
            if status == 200:
                server.messages.append(message)
            server.answering.wait()
            with suppress(ConnectionError):
                self.send_response(status)
                self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.messages = 200, []
        server.answering = threading.Event()
        server.answering.set()
        server.url = f"http://127.0.0.1:{server.server_port}/hook/s3cret"
        # A slow machine can time out, and send a message again.
        server.distinct = lambda: list({each["id"]: each for each in server.messages[:]}.values())
        server.events = lambda: [(each["rule"], each["status"]) for each in server.distinct()]
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()


@pytest.fixture(autouse=True)
def forget_s3_servers():
    """fsspec keeps a client, with its endpoint, for the life of the process."""
    yield
    if s3fs := sys.modules.get("s3fs"):
        s3fs.S3FileSystem.clear_instance_cache()
    stored._file_system.cache_clear()
