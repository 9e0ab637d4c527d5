"""Fits torch's and numpy's threads to a container's CPU quota, which they do not read."""

import torch
from threadpoolctl import ThreadpoolController

from monitor.common.cores import usable_cores


def limit_threads_to_usable_cores() -> None:
    """Lower each pool that has more threads than that. Lanes and decoders follow torch's count."""
    cores = usable_cores()
    if torch.get_num_threads() > cores:
        torch.set_num_threads(cores)
    for pool in ThreadpoolController().lib_controllers:
        if (pool.get_num_threads() or 0) > cores:
            pool.set_num_threads(cores)
