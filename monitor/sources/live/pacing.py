"""How often folders are scanned, so that all the scans together cost little, however many files."""

import math
import threading
from weakref import WeakKeyDictionary

SHARE_OF_A_CORE = 0.008
LOOKS_A_SECOND = 200
"""How often all folders together are asked whether they are still there, and still the same."""
SECONDS_BETWEEN_SHARINGS = 1e-5
"""For each folder, the scanning after which the budget is shared out again, which costs too."""


class ScanBudget:
    """Shares a small part of one core among the scans of all watched folders."""

    def __init__(self) -> None:
        self._wanted: WeakKeyDictionary[object, float] = WeakKeyDictionary()
        """The share of a core that each folder's scans would take at their own period."""
        self._largest_share = SHARE_OF_A_CORE
        self._spent = 0.0
        """The cost of the scans since the budget was shared out."""
        self._lock = threading.Lock()

    @property
    def look_period(self) -> float:
        """Seconds from one look at a folder's top to the next."""
        return len(self._wanted) / LOOKS_A_SECOND

    def join(self, folder: object) -> None:
        with self._lock:
            self._wanted[folder] = 0

    def period(self, folder: object, cost: float, wished: float) -> float:
        """Seconds from one scan of `cost` CPU seconds to the next.

        Cheap folders keep the period that they wish for, and the others share what is left.
        """
        with self._lock:
            self._wanted[folder] = cost / wished
            self._spent += cost
            if self._spent >= SECONDS_BETWEEN_SHARINGS * len(self._wanted):
                self._spent, self._largest_share = 0, self._share_out()
            return max(wished, cost / self._largest_share)

    def leave(self, folder: object) -> None:
        with self._lock:
            self._wanted.pop(folder, None)
            self._spent = math.inf

    def _share_out(self) -> float:
        """Returns the most that one folder may take."""
        shares, left = sorted(self._wanted.values()), SHARE_OF_A_CORE
        for served, share in enumerate(shares):
            if share > (equal_part := left / (len(shares) - served)):
                break
            left -= share
        return equal_part


SCANS = ScanBudget()
"""The one budget that all of this process's folders share."""
