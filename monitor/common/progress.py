"""Progress bars, on stderr."""

import sys
from typing import NoReturn

from tqdm import tqdm


def progress_bar(title: str, total: int, unit: str, delay: float = 0) -> "tqdm[NoReturn]":
    """A bar that appears after `delay` seconds, and redraws rarely when stderr is a log."""
    interval = 0.2 if sys.stderr.isatty() else 30
    # With no smoothing, the time left follows from the mean rate so far, and does not jump.
    return tqdm(
        desc=title,
        total=total,
        unit=unit,
        delay=delay,
        mininterval=interval,
        maxinterval=60,
        smoothing=0,
    )
