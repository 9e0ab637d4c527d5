"""Measures how far bfloat16 is from float32, on the images that really arrive."""

import logging
import threading
from collections import deque
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from monitor.inference.signals import Floats

log = logging.getLogger(__name__)

FIRST_IMAGES, ONE_IN = 16, 128
LEADS_REMEMBERED, DRIFTS_REMEMBERED = 256, 32
DEVIATIONS, MIN_LEAD = 3, 0.01
"""A prediction is a close call unless its class leads by `DEVIATIONS` times the usual error of a
lead, plus `MIN_LEAD`.
"""
MAX_DRIFT = 0.005
"""The most that bfloat16 may move embeddings, as the mean of 1 - cosine. Drift lowers top-1."""


class Audit:
    """Tracks bfloat16's error, and stops trusting it once that is too large. Lanes share one."""

    def __init__(self) -> None:
        self.trusts = True
        self._lead_errors: deque[float] = deque(maxlen=LEADS_REMEMBERED)
        self._drifts: deque[float] = deque(maxlen=DRIFTS_REMEMBERED)
        self._least_lead, self._unsampled = 0.0, 0
        self._lock = threading.Lock()

    def sample(self, images: int) -> int:
        """Return how many of a batch's images to compare in float32.

        Samples are taken seldom and many at a time, which is cheaper for a light model.
        """
        if len(self._drifts) < FIRST_IMAGES:
            return images
        count = min(images, FIRST_IMAGES)
        with self._lock:
            self._unsampled += images
            if self._unsampled < ONE_IN * count:
                return 0
            self._unsampled = 0
        return count

    def close_calls(self, logits: Floats) -> NDArray[np.bool_]:
        return np.asarray(_lead(logits, _top_two(logits)) <= self._least_lead)

    def compare_logits(self, rough: Floats, exact: Floats) -> None:
        classes = _top_two(rough)
        errors = np.square(_lead(rough, classes) - _lead(exact, classes))
        with self._lock:
            self._lead_errors += errors[np.isfinite(errors)].tolist()
            self._least_lead = DEVIATIONS * fmean(self._lead_errors or [0]) ** 0.5 + MIN_LEAD

    def compare_directions(self, *pairs: tuple[Floats, Floats]) -> None:
        """Record the drift between unit vectors, given as (bfloat16, float32) pairs of arrays."""
        drifts = np.max([np.square(rough - exact).sum(1) / 2 for rough, exact in pairs], 0)
        with self._lock:
            self._drifts += np.nan_to_num(drifts, nan=1).tolist()
            drift = sum(self._drifts) / max(len(self._drifts), FIRST_IMAGES)
            if self.trusts and drift > MAX_DRIFT:
                self.trusts = False
                log.warning(
                    "Stepping down to float32, which is slower: on these images bfloat16 moves "
                    "the embeddings by %.4f, and %.4f is allowed",
                    *(drift, MAX_DRIFT),
                )


def _top_two(logits: Floats) -> NDArray[np.intp]:
    return np.argpartition(logits, -2, axis=1)[:, -2:]


def _lead(logits: Floats, classes: NDArray[np.intp]) -> Floats:
    return np.diff(np.take_along_axis(logits, classes, 1))[:, 0]
