"""Runs decoders in a child process, where a crash or a hang ends only that process.

It is a plain subprocess. One of multiprocessing would run the caller's script again, outlive a
parent that is killed, and could not be started by a Dask worker.
"""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, Self, TypeVar

from monitor.common import child_program
from monitor.common.errors import MonitorError

Result = TypeVar("Result")


class ChildDied(Exception):
    """The child crashed or hung during a call. The message blames what it was decoding."""


class ChildProcess:
    """One child process, which runs one call at a time."""

    def __init__(self, *expected: type[Exception]) -> None:
        """A call's `expected` errors are raised again here. Any other error is a crash."""
        self._expected = expected
        ours, theirs = socket.socketpair()
        # With the default, the two processes would take many turns to pass one picture.
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 * 2**20)
        self._pipe = Connection(ours.detach())
        paths = os.pathsep.join(map(os.path.abspath, sys.path))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", child_program.__name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": paths},
            )
        try:
            self._receive()
        except ChildDied as error:
            self.close()
            raise MonitorError(
                f"a decoder did not start: {sys.executable} ended with {self._process.returncode}"
            ) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        self._send(function, arguments)
        result: Result = self._receive()[1]
        return result

    def stream(
        self, function: Callable[..., Iterator[Result]], *arguments: object
    ) -> Iterator[Result]:
        """Yields what a generator function yields. To leave it midway, close the child."""
        self._send(function, arguments)
        while (answer := self._receive())[0] == child_program.YIELDED:
            yield answer[1]

    def kill(self) -> None:
        """Cuts a call short, from any thread. The call raises `ChildDied`."""
        self._process.kill()

    def close(self) -> None:
        # Leaving the process closes its input and waits for it.
        with self._process, self._pipe:
            self.kill()

    def _send(self, function: Callable[..., object], arguments: tuple[object, ...]) -> None:
        try:
            self._pipe.send((function, arguments, self._expected))
        except OSError as error:
            raise self._death() from error

    def _receive(self) -> tuple[int, Any]:
        try:
            kind, value = self._pipe.recv()
        except (EOFError, OSError) as error:
            raise self._death() from error
        if kind == child_program.RAISED:
            raise value
        return kind, value

    def _death(self) -> ChildDied:
        if (code := self._process.wait()) == -signal.SIGALRM:
            return ChildDied("it hung the decoder")
        how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        return ChildDied(f"it crashed the decoder ({how})")
