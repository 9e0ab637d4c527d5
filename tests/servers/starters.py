"""Starts the servers that the tests need. A test is skipped if its server is not installed."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from glob import glob
from pathlib import Path

import psycopg

from benchmarks.servers import Server, free_port, redis_server
from tests.helpers import program


def redis(folder):
    """A Redis that keeps its entries across a restart."""
    return redis_server(program("redis-server"), folder, "--appendonly", "yes")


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
            with suppress(psycopg.OperationalError), psycopg.connect(f"{url}/postgres"):
                return True
            return False

        with Server(command, port, folder, ready, **user) as server:
            # After SIGTERM it would wait for its clients.
            server.url, server.stop_signal = url, signal.SIGINT
            yield server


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
