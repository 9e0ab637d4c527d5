"""Runs the web application in a background thread."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from monitor.common.errors import MonitorError
from monitor.config.settings import Address


@contextmanager
def serve(app: ASGIApp, address: Address) -> Iterator[Address]:
    """Yields the address in use, which differs when the port was 0."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise MonitorError(f"cannot listen on {address}: {reason}; change --listen") from error
    # asyncio does this only for sockets of its own making. Without it, each reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="web", daemon=True)
    with listener:
        bound = Address(address.host, listener.getsockname()[1])
        thread.start()
        try:
            yield bound
        finally:
            server.should_exit = True
            thread.join()
