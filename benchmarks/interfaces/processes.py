"""Runs the real daemon, Redis and MinIO for the interfaces benchmark."""

import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from unittest.mock import patch

import click
import psutil

from benchmarks.servers import minio_server, redis_server, s3_environment, wait_for

MONITOR = [sys.executable, "-m", "monitor"]
PATIENCE_SECONDS = 600
SERVING = r"Serving http://(\S+)/metrics"


@contextmanager
def _running(command: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    with (
        log.open("w") as file,
        subprocess.Popen(command, cwd=log.parent, stdout=file, stderr=file) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


class Daemon:
    """A running `monitor run` process, and the means to query and measure it.

    It uses the standard library's HTTP client, which takes little CPU time from the daemon.
    """

    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self._process, self.pid, self._log = process, process.pid, log
        self._address = wait_for(lambda: self.logged(SERVING), PATIENCE_SECONDS)[1]

    def logged(self, pattern: str) -> re.Match[str] | None:
        if self._process.poll() is not None:
            raise click.ClickException(f"the daemon stopped:\n{self._log.read_text()[-2000:]}")
        return re.search(pattern, self._log.read_text())

    def ask(
        self, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> tuple[int, str]:
        with closing(HTTPConnection(self._address)) as connection:
            connection.request("POST" if body else "GET", path, body, dict(headers or {}))
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def scored(self, stream: str) -> int:
        """Finds its line with a pattern: parsing the whole scrape would slow the daemon down."""
        labels = f'(?=.*stream="{stream}")(?=.*outcome="scored")'
        found = re.search(rf"^monitor_images_total{labels}.* (\S+)$", self.ask("/metrics")[1], re.M)
        return int(float(found[1])) if found else 0

    def wait_for_scored(self, stream: str, count: int, started: float) -> float:
        """Returns the seconds since `started`. It polls less often while much work is left."""
        while (scored := self.scored(stream)) < count:
            if (took := time.perf_counter() - started) > PATIENCE_SECONDS:
                raise click.ClickException(f"{stream} has {scored} of {count} images scored")
            left = took * (count - scored) / scored if scored else 0
            time.sleep(min(max(left / 4, 0.03), 0.5))
        return time.perf_counter() - started

    def share_of_a_core(self, seconds: float) -> float:
        before = self._cpu_seconds()
        time.sleep(seconds)
        return (self._cpu_seconds() - before) / seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def _cpu_seconds(self) -> float:
        process = psutil.Process(self._process.pid)
        family = (process, *process.children(recursive=True))
        return float(sum(sum(each.cpu_times()[:4]) for each in family))


@contextmanager
def ready_daemon(folder: Path, bundle: Path, config: str, top: str = "") -> Iterator[Daemon]:
    """`config` goes in the table of the model `m`, and `top` before it."""
    (folder / "monitor.toml").write_text(f"{top}\n[models.m]\nbundle = '{bundle}'\n{config}")
    log = folder / "daemon.log"
    with _running([*MONITOR, "run", "--listen", "127.0.0.1:0"], log) as process:
        daemon = Daemon(process, log)
        wait_for(lambda: daemon.ask("/readyz")[0] == 200, PATIENCE_SECONDS)
        yield daemon


def _program(name: str, part: str) -> str:
    if not (program := shutil.which(name)):
        raise click.ClickException(f"{name} is not installed; leave out the part `{part}`")
    return program


@contextmanager
def local_redis(folder: Path) -> Iterator[str]:
    """Runs a Redis that saves nothing to disk, and yields the URL of its Unix socket."""
    path, program = folder / "redis.socket", _program("redis-server", "sources")
    with redis_server(program, folder, "--unixsocket", path, "--save", ""):
        wait_for(path.exists)
        yield f"unix://{path}"


@contextmanager
def local_s3(folder: Path) -> Iterator[None]:
    """Runs a MinIO, and points `s3://` at it for the length of the block."""
    key, secret = "monitor", secrets.token_hex(8)
    with (
        minio_server(_program("minio", "s3"), folder, key, secret) as server,
        patch.dict(os.environ, s3_environment(server, key, secret)),
    ):
        yield
