"""Starts real servers on loopback, for the benchmarks and for the tests."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import httpx

Found = TypeVar("Found")


def wait_for(condition: Callable[[], Found | None], seconds: float = 90) -> Found:
    """Calls `condition` until its result is true, and returns that result."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the condition was not met within {seconds} s")
        time.sleep(0.05)
    return found


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Server:
    """A server process that can be stopped and started again on the same port.

    Starting waits until `ready` returns true or, without it, until the port accepts connections.
    `options` go to `subprocess.Popen`.
    """

    stop_signal = signal.SIGTERM

    def __init__(
        self,
        command: Iterable[object],
        port: int,
        folder: Path | str,
        ready: Callable[[], bool] | None = None,
        **options: Any,
    ) -> None:
        self.port, self._log = port, Path(folder) / f"server-{port}.log"
        self._command = list(map(str, command))
        self._options: dict[str, Any] = {"cwd": folder, **options}
        self._ready = ready or self._accepts_connections

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        with self._log.open("a") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log, **self._options)
        try:
            wait_for(self._is_up)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self.process.send_signal(self.stop_signal)
        self.process.wait(60)

    @contextmanager
    def away(self) -> Iterator[None]:
        """Keeps the server stopped for the length of the block."""
        self.stop()
        try:
            yield
        finally:
            self.start()

    def _is_up(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"{self._command[0]} stopped:\n{self._log.read_text()}")
        with suppress(OSError, httpx.TransportError):
            return self._ready()
        return False

    def _accepts_connections(self) -> bool:
        socket.create_connection(("127.0.0.1", self.port)).close()
        return True


def answers(url: str) -> Callable[[], bool]:
    """A `ready` check for a server with an HTTP health route."""
    return lambda: httpx.get(url, trust_env=False).is_success


def redis_server(program: str, folder: Path, *options: object) -> Server:
    port = free_port()
    return Server([program, "--bind", "127.0.0.1", "--port", port, *options], port, folder)


def minio_server(program: str, folder: Path, key: str, secret: str) -> Server:
    port = free_port()
    environment = {
        **os.environ,
        **dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off"),
        "MINIO_ROOT_USER": key,
        "MINIO_ROOT_PASSWORD": secret,
        "HOME": str(folder),
    }
    command = [program, "server", "data", "--address", f"127.0.0.1:{port}", "-C", "conf"]
    ready = answers(f"http://127.0.0.1:{port}/minio/health/cluster")
    return Server(command, port, folder, ready, env=environment)


def s3_environment(minio: Server, key: str, secret: str) -> dict[str, str]:
    """The variables that make `s3://` mean this server."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{minio.port}",
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
