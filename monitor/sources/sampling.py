"""Choosing a share of the images without looking at them, so that the choice has no bias."""

from monitor.sources.item import fingerprint


def is_drawn(name: str, share: float) -> bool:
    """Whether a name is in the sample. Every run agrees, and a larger share holds a smaller."""
    return share >= 1 or fingerprint(name.encode(errors="surrogateescape")) % 2**32 < share * 2**32
