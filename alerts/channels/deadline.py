"""Puts a deadline on a whole exchange with a receiver, whichever library holds the connection.

The timeouts of httpx, requests and smtplib start again at each byte, so a receiver that drips
never trips them. Apprise gives no access to its sockets, and its own timeout leaves a thread
behind that reads for ever. So sockets are noted by Python's audit event, and shut from a timer.
"""

import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any


class Connections:
    """The connections that were opened under one deadline."""

    def __init__(self) -> None:
        self.late = False
        # Not socket objects: TLS moves the descriptor to a new one.
        self.opened: list[tuple[int, os.stat_result]] = []

    def add(self, descriptor: int) -> None:
        self.opened.append((descriptor, os.fstat(descriptor)))
        if self.late:
            raise TimeoutError("the deadline has passed")

    def cut(self) -> None:
        self.late = True
        for descriptor, identity in self.opened[:]:
            with suppress(OSError):
                copy = os.dup(descriptor)
                # The number may have gone to another file since.
                if not os.path.samestat(os.fstat(copy), identity):
                    os.close(copy)
                    continue
                with socket.socket(fileno=copy) as connection:
                    connection.shutdown(socket.SHUT_RDWR)


_current: ContextVar[Connections | None] = ContextVar("connections", default=None)


@contextmanager
def deadline(seconds: float) -> Iterator[Connections]:
    """After `seconds`, the connections that the block has opened fail, and so do new ones."""
    _listen()
    connections = Connections()
    timer = threading.Timer(seconds, connections.cut)
    timer.daemon = True
    timer.start()
    token = _current.set(connections)
    try:
        yield connections
    finally:
        _current.reset(token)
        timer.cancel()
        connections.cut()  # In case a library gave up, and left a thread at work.


@cache
def _listen() -> None:
    sys.addaudithook(_note_connection)


def _note_connection(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.connect" and (connections := _current.get()):
        connections.add(arguments[0].fileno())
