"""Training's progress on disk, so that an interrupted run can go on."""

import logging
import os
import time
from pathlib import Path
from typing import Any

import torch

log = logging.getLogger(__name__)

PREFIX = ".checkpoint-"
MIN_SECONDS_APART, MAX_SHARE_OF_TIME = 5, 0.02


class Checkpoint:
    """The checkpoint file of one training run, and when it is next due.

    `identity` stands for the data and the settings, so a different run never resumes from it.
    """

    def __init__(self, folder: Path, identity: str) -> None:
        self._path = folder / f"{PREFIX}{identity}.pt"
        self._next_at = time.monotonic() + MIN_SECONDS_APART

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next_at

    def load(self) -> dict[str, Any] | None:
        if not self._path.exists():
            return None
        try:
            return dict(torch.load(self._path, "cpu", weights_only=True))
        except Exception as error:  # A damaged archive makes torch raise almost anything.
            log.warning("Starting afresh: %s is damaged (%s)", self._path, type(error).__name__)
            return None

    def save(self, state: dict[str, Any]) -> None:
        started, unfinished = time.monotonic(), self._path.with_suffix(".unfinished")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with unfinished.open("wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(self._path)
        now = time.monotonic()
        self._next_at = now + max(MIN_SECONDS_APART, (now - started) / MAX_SHARE_OF_TIME)


def remove_checkpoints(folder: Path) -> None:
    for path in folder.glob(f"{PREFIX}*"):
        path.unlink()
