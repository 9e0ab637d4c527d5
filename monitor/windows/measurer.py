"""Measuring: decoding images and running the models on them, before any window is scored."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Protocol

import torch

from monitor.bundle.bundle import Bundle
from monitor.common.errors import MonitorError
from monitor.config.settings import Precision
from monitor.estimators.base import Estimator
from monitor.imaging.loading import Batch, load_batches
from monitor.inference.lanes import Lanes
from monitor.inference.passes import Passes
from monitor.inference.runtime_choice import choose_runtime, on_probe
from monitor.inference.signals import NOT_FINITE
from monitor.models.device import pick_device
from monitor.sources.item import Item
from monitor.windows.window import Measured


class Measurer(Protocol):
    """Turns items into measured images, in this process or on a cluster."""

    batch_size: int
    """How many images to give it at a time, to keep all of its hardware busy."""
    device: str
    """Where it measures, for /metrics."""

    def measure(self, items: Iterable[Item]) -> Iterator[Measured]:
        """Yields one measurement for each item, in order. It reads `items` ahead of its output."""


class LocalMeasurer:
    """Measures images on this machine's processor or GPU."""

    def __init__(
        self,
        bundle: Bundle,
        estimators: Sequence[Estimator],
        device: str | None,
        precision: Precision,
        *,
        thumbnails: bool,
    ) -> None:
        """Only the passes that the `estimators` need are run."""
        self._device = pick_device(device)
        self.device = str(self._device)
        self._preprocessing = bundle.classifier.architecture.preprocessing
        self._thumbnails = thumbnails
        witnessed = any(each.needs_witness for each in estimators)
        plan = choose_runtime(
            bundle.classifier,
            bundle.calibration.witness if witnessed else None,
            self._device,
            precision,
            rotations=any(each.needs_rotations for each in estimators),
        )
        self.lanes, self.batch_size = Lanes(plan), plan.batch_size
        # On a CPU, the thread limit that the user or a Dask worker set applies to decoding too.
        self._cores = torch.get_num_threads() if self._device.type == "cpu" else None

    def __str__(self) -> str:
        return str(self.lanes.plan)

    def measure(self, items: Iterable[Item]) -> Iterator[Measured]:
        batches = load_batches(
            items,
            self._preprocessing,
            self.batch_size,
            thumbnails=self._thumbnails,
            cores=self._cores,
        )
        return chain.from_iterable(self.lanes.map(self._measure_batch, batches))

    def _measure_batch(self, passes: Passes, batch: Batch) -> list[Measured]:
        measured = [Measured(reading, None) for reading in batch.readings]
        if not len(batch.pixels):
            return measured
        signals = self.lanes.signals(passes, batch.pixels, batch.hashes)
        finite, size = signals.finite.tolist(), self._preprocessing.size
        # A model that gives NaN for everything must stop the run, not mark each image unreadable.
        if not all(finite) and not on_probe(passes, size, passes.exact).finite.all():
            raise MonitorError(f"{NOT_FINITE} for a test pattern too; check it, and {self._device}")
        for row, image in enumerate(each for each in measured if not each.reading.error):
            if finite[row]:
                image.batch, image.row = signals, row
            else:
                image.reading.error = NOT_FINITE
        return measured
