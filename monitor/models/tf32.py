"""Keeps float32 at its full precision on CUDA, where PyTorch rounds it to TF32's ten bits."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from torch import backends


class _Switch:
    """Holds TF32 off for as long as any thread needs that. The settings are the process's."""

    def __init__(self) -> None:
        self._lock, self._holders = threading.Lock(), 0
        self._undo = ExitStack()

    @contextmanager
    def off(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._turn_off()
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._undo.close()

    def _turn_off(self) -> None:
        cudnn: Any = backends.cudnn
        # Reading this older switch fails once it disagrees with the newer ones, and a model that
        # uses `cudnn.flags` reads it. It fails here if the caller has used the newer ones.
        with suppress(RuntimeError):
            self._set(cudnn, "allow_tf32", False)
        # Parents go first. A setting that inherits is then left alone, and goes on inheriting.
        for owner in (backends, cudnn, cudnn.conv, cudnn.rnn, backends.cuda.matmul):
            self._set(owner, "fp32_precision", "ieee")

    def _set(self, owner: object, name: str, value: object) -> None:
        if (before := getattr(owner, name)) != value:
            self._undo.callback(setattr, owner, name, before)
            setattr(owner, name, value)


without_tf32 = _Switch().off
"""A context or decorator. The settings come back when the last thread leaves it."""
