"""How often folders are scanned, so that all the scans together cost little, however many files."""

import threading
from weakref import WeakKeyDictionary

SHARE_OF_A_CORE = 0.008


class ScanBudget:
    """Shares a small part of one core among the scans of all watched folders."""

    def __init__(self) -> None:
        self._wanted: WeakKeyDictionary[object, float] = WeakKeyDictionary()
        """The share of a core that each folder's scans would take at their own period."""
        self._lock = threading.Lock()

    def period(self, folder: object, cost: float, wished: float) -> float:
        """Seconds from one scan of `cost` CPU seconds to the next.

        Cheap folders keep the period that they wish for, and the others share what is left.
        """
        with self._lock:
            self._wanted[folder] = cost / wished
            shares = sorted(self._wanted.values())
        left = SHARE_OF_A_CORE
        for served, share in enumerate(shares):
            if share > (equal_part := left / (len(shares) - served)):
                return max(wished, cost / equal_part)
            left -= share
        return wished

    def leave(self, folder: object) -> None:
        with self._lock:
            self._wanted.pop(folder, None)


SCANS = ScanBudget()
"""The one budget that all of this process's folders share."""
