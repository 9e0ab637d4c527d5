"""Limits that refuse an archive that was made to fill memory or a disk."""

from monitor.sources.item import UnreadableImage

MAX_EXPANSION, ALWAYS_UNPACKED_BYTES = 200, 2**30
"""Real pictures compress far less than this, unless they are all blank."""
MAX_NAME_LENGTH = 4096


def over_limit(limit: str) -> UnreadableImage:
    return UnreadableImage(f"the archive is over the limit of {limit}; unpack or split it")


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(MAX_EXPANSION * packed, ALWAYS_UNPACKED_BYTES):
        raise over_limit(f"{MAX_EXPANSION} times its own size when unpacked")
