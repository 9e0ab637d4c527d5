"""Choosing a share of the images without looking at them, so that the choice has no bias."""

from monitor.sources.item import fingerprint


def is_drawn(name: str, share: float) -> bool:
    """The same in every run. A larger share holds all of a smaller one."""
    return share >= 1 or fingerprint(name.encode(errors="surrogateescape")) % 2**32 < share * 2**32
