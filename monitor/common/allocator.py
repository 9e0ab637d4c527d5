"""Tunes the C allocator: it keeps each batch's memory for the next, and little more."""

import ctypes

M_ARENA_MAX = -8
LARGEST_KEPT = 31 * 2**20


def reuse_freed_memory() -> None:
    """Allocates and frees one large block, so that glibc keeps freed memory for reuse.

    glibc keeps blocks up to the size of the largest that it has seen freed, and 32 MiB at most.
    With small images it never sees a large one, and faults every batch's pages in again.
    """
    bytes(LARGEST_KEPT)


def limit_arenas(most: int) -> None:
    """Call before threads start. Other allocators than glibc's need no limit.

    glibc has up to eight arenas a core, and each keeps tens of MB once a lane has used it. Every
    new bundle brings new lanes, which would fill one arena after another.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_ARENA_MAX, most)
