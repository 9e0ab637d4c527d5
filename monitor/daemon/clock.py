"""Noticing that the wall clock was set."""

import time


class ClockWatch:
    """Compares the wall clock with the monotonic clock, which nobody can set."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()

    def jump(self) -> float:
        """Returns by how many seconds the wall clock was set forward since the last call."""
        before, self._offset = self._offset, time.time() - time.monotonic()
        return self._offset - before
