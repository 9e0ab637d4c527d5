"""Compares a share of a window's images with another share, allowing for sampling noise."""

import math

from storage.records import WindowResult


def angle(share: float) -> float:
    """The scale on which any share of n images has a standard error of 1 / sqrt(n)."""
    return 2 * math.asin(math.sqrt(min(max(share, 0), 1)))


def errors_apart(share: float, mark: float, window: WindowResult) -> float:
    """Standard errors between the window's `share` and `mark`, in either direction.

    Half an image is forgiven: without that, seeing none of a rare class would look certain.
    """
    images = max(window.effective_images, 1)
    gap = max(abs(share - mark) - 0.5 / images, 0)
    return abs(angle(mark + math.copysign(gap, share - mark)) - angle(mark)) * math.sqrt(images)
