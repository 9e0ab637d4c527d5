"""Real servers, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from glob import glob
from pathlib import Path

import httpx
import psycopg

from tests.helpers import free_port, program, wait_for


class Server:
    """A process that a test can stop and start again on the same port."""

    stop_signal = signal.SIGTERM

    def __init__(self, command, port, folder, ready=None, **options):
        self.port, self._log = port, Path(folder) / f"server-{port}.log"
        self._command, self._options = list(map(str, command)), {"cwd": folder, **options}
        self._ready = ready or (
            lambda: socket.create_connection(("127.0.0.1", port)).close() or True
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with self._log.open("a") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log, **self._options)

        def ready():
            assert self.process.poll() is None, self._log.read_text()
            with suppress(OSError, httpx.TransportError, psycopg.OperationalError):
                return self._ready()

        wait_for(ready)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait(60)

    @contextmanager
    def away(self):
        self.stop()
        try:
            yield
        finally:
            self.start()


def answers(url):
    return lambda: httpx.get(url, trust_env=False).is_success


def redis(folder):
    port = free_port()
    command = [
        program("redis-server"),
        "--bind",
        "127.0.0.1",
        "--port",
        port,
        "--appendonly",
        "yes",
    ]
    return Server(command, port, folder)


@contextmanager
def postgres():
    # Debian keeps the server's programs off the PATH.
    initdb = max(glob("/usr/lib/postgresql/*/bin/initdb"), default=None) or program("initdb")
    port, user = free_port(), {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, **user)
        setup = [initdb, "-D", "data", "-U", "monitor", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(setup, cwd=folder, check=True, capture_output=True, **user)
        command = [Path(initdb).with_name("postgres"), "-D", "data", "-k", folder, "-F"]
        command += ["-h", "127.0.0.1", "-p", port]
        url = f"postgresql://monitor:s3cret@127.0.0.1:{port}"

        def ready():
            return psycopg.connect(f"{url}/postgres").close() or True

        with Server(command, port, folder, ready, **user) as server:
            # After SIGTERM it would wait for its clients.
            server.url, server.stop_signal = url, signal.SIGINT
            yield server


def minio(folder, key, secret):
    port = free_port()
    environment = os.environ | {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": secret}
    environment |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
    command = [program("minio"), "server", "data", "--address", f"127.0.0.1:{port}", "-C", "conf"]
    ready = answers(f"http://127.0.0.1:{port}/minio/health/cluster")
    return Server(command, port, folder, ready, env=environment | {"HOME": str(folder)})


def rtsp(folder):
    """MediaMTX, with only RTSP over TCP. The user is `camera`, with the password `s3cret`."""
    port = free_port()
    (folder / "mediamtx.yml").write_text(
        f"rtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\n"
        "rtmp: false\nhls: false\nwebrtc: false\nsrt: false\npaths: {all_others: {}}\n"
        "authInternalUsers:\n"
        "  - {user: camera, pass: s3cret, permissions: [{action: publish}, {action: read}]}\n"
    )
    return Server([program("mediamtx"), "mediamtx.yml"], port, folder)
