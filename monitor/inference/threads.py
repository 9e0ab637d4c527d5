"""Keeping torch and numpy to one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController


@contextmanager
def leaving_cores_free() -> Iterator[None]:
    """Limit torch and BLAS to one thread inside the block.

    The cores are busy with lanes and decoders, so a small sum split over them would wait on each.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(threads)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
