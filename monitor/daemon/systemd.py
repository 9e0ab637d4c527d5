"""systemd's notify protocol. Outside systemd it does nothing."""

import logging
import os
import socket
import time

log = logging.getLogger(__name__)


class Notifier:
    """Tells systemd that the daemon is ready, reloading or stopping, and feeds its watchdog."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._interval = min(int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6 / 4, 10)
        self._fed_at = -float("inf")

    def send(self, **states: object) -> None:
        if not self._address:
            return
        # A line break in a status would start another state.
        lines = (f"{name}={' '.join(str(value).split())}" for name, value in states.items())
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.settimeout(1)
                channel.sendto("\n".join(lines).encode(errors="replace"), self._address)
        except OSError as error:
            log.warning("Cannot notify systemd: %s", error)

    def progressed(self) -> None:
        """Feeds the watchdog. Only the scoring thread calls it, so that a hang there is noticed."""
        if self._interval and time.monotonic() - self._fed_at >= self._interval:
            self._fed_at = time.monotonic()
            self.send(WATCHDOG=1)
