"""Keeps float32 at its full precision on CUDA, where PyTorch rounds it to TF32's ten bits."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import backends


class _Switch:
    """Holds TF32 off for as long as any thread needs that. The settings are the process's."""

    def __init__(self) -> None:
        self._lock, self._holders = threading.Lock(), 0
        self._changed: list[tuple[Any, str]] = []

    @contextmanager
    def off(self) -> Iterator[None]:
        with self._lock:
            self._holders += 1
            # Parents go first. A setting that inherits is then left alone, and goes on inheriting.
            for setting in _settings():
                if (before := setting.fp32_precision) != "ieee":
                    self._changed.append((setting, before))
                    setting.fp32_precision = "ieee"
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                while self._changed and not self._holders:
                    setting, before = self._changed.pop()
                    setting.fp32_precision = before


def _settings() -> tuple[Any, ...]:
    cudnn: Any = backends.cudnn
    return backends, cudnn, cudnn.conv, cudnn.rnn, backends.cuda.matmul


without_tf32 = _Switch().off
"""A context or decorator. The settings come back when the last thread leaves it."""
