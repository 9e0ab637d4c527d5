"""How a stream's backlog has changed, for the `backlog` rule."""

from collections import deque

SAMPLES = 10


class BacklogTrend:
    """Samples the backlog at even steps over a sliding period."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._samples: deque[int] = deque(maxlen=SAMPLES + 1)
        self.due = -float("inf")

    def see(self, now: float, backlog: int) -> tuple[int, int, int] | None:
        """Returns the backlog a period ago, half a period ago and now.

        Returns None between samples, and until a whole period has been seen.
        """
        if now < self.due:
            return None
        self.due = now + self.seconds / SAMPLES
        self._samples.append(backlog)
        if len(self._samples) <= SAMPLES:
            return None
        return self._samples[0], self._samples[SAMPLES // 2], backlog
