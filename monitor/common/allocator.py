"""Keeps the C allocator from giving each batch's memory back to the kernel."""

LARGEST_KEPT = 31 * 2**20


def reuse_freed_memory() -> None:
    """Allocates and frees one large block, so that glibc keeps freed memory for reuse.

    glibc keeps blocks up to the size of the largest that it has seen freed, and 32 MiB at most.
    With small images it never sees a large one, and faults every batch's pages in again.
    """
    bytes(LARGEST_KEPT)
