"""The backlog over the last while."""

from collections import deque

SAMPLES = 10


class Trend:
    def __init__(self, seconds: float) -> None:
        self._step = seconds / SAMPLES
        self._samples: deque[int] = deque(maxlen=SAMPLES + 1)
        self._due = -float("inf")

    def see(self, now: float, backlog: int) -> tuple[int, int, int] | None:
        """At the start, half way and now: once a whole period is known, and at each new sample."""
        if now < self._due:
            return None
        self._due = now + self._step
        self._samples.append(backlog)
        if len(self._samples) <= SAMPLES:
            return None
        return self._samples[0], self._samples[SAMPLES // 2], backlog
