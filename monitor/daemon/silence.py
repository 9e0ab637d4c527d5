"""For how long a stream has had no estimate, for the `no_data` rule."""

import time

from storage.records import WindowResult

GRACE_SECONDS = 30


class Silence:
    """Counts from the last stored estimate, so that a restart does not make a stream look fresh.

    The time before the start is left out for as long as images keep coming: they may be about to
    give an estimate.
    """

    def __init__(self, last_estimate: WindowResult | None) -> None:
        self._since = self._images_at = time.monotonic()
        self._earlier = max(0, time.time() - last_estimate.scored_at) if last_estimate else 0

    def saw_images(self, now: float) -> None:
        self._images_at = now

    def saw_estimate(self, now: float) -> None:
        self._since, self._earlier = now, 0

    def seconds(self, now: float) -> float:
        return now - self._since + (self._earlier if now >= self._images_at + GRACE_SECONDS else 0)

    def reaches(self, seconds: float) -> float:
        """Returns when it will have lasted that long, on the monotonic clock."""
        at = self._since + seconds
        return min(at, max(at - self._earlier, self._images_at + GRACE_SECONDS))
