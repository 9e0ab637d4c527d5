"""A bundle at work: items to measurements, and a window of those to a result."""

import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch

from monitor.bundle.bundle import Bundle
from monitor.common.errors import MonitorError
from monitor.config.settings import MIN_IMAGES, Precision
from monitor.estimators.base import Array
from monitor.estimators.interval import Estimate
from monitor.estimators.registry import ALWAYS_REPORTED, DEFAULT_ESTIMATOR
from monitor.estimators.rotation import RotationAccuracy
from monitor.estimators.softmax import softmax
from monitor.imaging.loading import Batch, load_batches
from monitor.imaging.look import typical
from monitor.inference.lanes import Lanes
from monitor.inference.passes import Passes
from monitor.inference.runtime_choice import choose_runtime, on_probe
from monitor.inference.signals import NOT_FINITE
from monitor.inference.threads import leaving_cores_free
from monitor.inference.top1 import Evidence
from monitor.models.device import pick_device
from monitor.sources.item import Item, printable
from monitor.windows.window import Measured, Window
from storage.records import BundleFacts, ImageResult, WindowResult

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    result: WindowResult
    images: list[ImageResult]


class Scorer:
    def __init__(
        self,
        bundle: Bundle,
        device: str | None = None,
        estimator: str | None = None,
        *,
        precision: Precision = "auto",
        thumbnails: bool = False,
    ) -> None:
        self._thumbnails = thumbnails
        self.bundle = bundle
        self.device = pick_device(device)
        self._architecture = bundle.classifier.architecture
        calibration = bundle.calibration
        self.reference_accuracy = calibration.summary.reference_accuracy
        self.facts = BundleFacts(bundle.id, self._architecture.classes, calibration.summary.look)
        fitted = {each.name: each for each in calibration.summary.estimators}
        name = estimator or DEFAULT_ESTIMATOR
        if name == RotationAccuracy.name and name not in fitted:
            raise MonitorError("the rotation estimator needs a bundle from `train --task rotation`")
        if name not in fitted:
            raise MonitorError(f"unknown estimator {name!r}; this bundle has {', '.join(fitted)}")
        self._chosen, beside, frozen = (
            fitted[name],
            fitted[ALWAYS_REPORTED],
            self._architecture.frozen,
        )
        self._beside = [beside] if beside.trusted(frozen) or not frozen else []
        if name == DEFAULT_ESTIMATOR and RotationAccuracy.name in fitted:
            self._beside.append(fitted[RotationAccuracy.name])
        if not self._chosen.trusted(frozen):
            log.warning(
                "%s fitted this model badly (r = %.2f): do not trust it", name, self._chosen.r
            )
        self._start_lanes(precision)

    def _start_lanes(self, precision: Precision) -> None:
        estimators = [each.estimator for each in (self._chosen, *self._beside)]
        witness = self.bundle.calibration.witness if estimators[0].needs_witness else None
        rotations = any(each.needs_rotations for each in estimators)
        plan = choose_runtime(
            self.bundle.classifier, witness, self.device, precision, rotations=rotations
        )
        self.lanes, self.batch_size = Lanes(plan), plan.batch_size
        # On a CPU, the threads that the user or a Dask worker allows bound the decoders too.
        self._cores = torch.get_num_threads() if self.device.type == "cpu" else None

    def __str__(self) -> str:
        return str(self.lanes.plan)

    def measure(self, items: Iterable[Item]) -> Iterator[Measured]:
        """One measurement an item, in order."""
        batches = load_batches(
            items,
            self._architecture.preprocessing,
            self.batch_size,
            thumbnails=self._thumbnails,
            cores=self._cores,
        )
        return chain.from_iterable(self.lanes.map(self._measured, batches))

    def _measured(self, passes: Passes, batch: Batch) -> list[Measured]:
        measured = [Measured(reading, None) for reading in batch.readings]
        if not len(batch.pixels):
            return measured
        signals = self.lanes.signals(passes, batch.pixels, batch.hashes)
        finite, size = signals.finite.tolist(), self._architecture.preprocessing.size
        # If the model itself is broken, no image may be used up.
        if not all(finite) and not on_probe(passes, size, passes.exact).finite.all():
            raise MonitorError(f"{NOT_FINITE} for a test pattern too; check it, and {self.device}")
        for row, image in enumerate(each for each in measured if not each.reading.error):
            if finite[row]:
                image.batch, image.row = signals, row
            else:
                image.reading.error = NOT_FINITE
        return measured

    def score(self, window: Window) -> Scored:
        with leaving_cores_free():
            return self._score(window)

    def _score(self, window: Window) -> Scored:
        times = [reading.item.made_at for reading in window.readings]
        result = WindowResult(
            images=len(window.scored),
            unreadable=len(window.unreadable),
            reference_accuracy=self.reference_accuracy,
            estimator=self._chosen.name,
            bundle=self.bundle.id,
            folder=printable(window.folder),
            first_image_at=min(times),
            last_image_at=max(times),
            scored_at=time.time(),
        )
        images = []
        if window.scored:
            evidence = self.bundle.calibration.matcher(window.signals())
            readings = [image.reading for image in window.scored]
            result = replace(
                result,
                distinct_images=evidence.distinct,
                effective_images=evidence.effective_size,
                look=typical([each.look for each in readings], [each.shape for each in readings]),
            )
            chances = None
            if result.images >= MIN_IMAGES:
                estimate = self._chosen(evidence)
                result, chances = (
                    self._with_estimate(result, evidence, estimate),
                    estimate.per_image,
                )
            images = self._image_results(window, evidence, chances)
        for reading in (image.reading for image in window.unreadable):
            key = printable(reading.item.key)
            log.warning("Unreadable image %r: %s", key, reading.error)
            images.append(ImageResult(key, reading.item.made_at, error=reading.error))
        return Scored(result, images)

    def _with_estimate(
        self, result: WindowResult, evidence: Evidence, estimate: Estimate
    ) -> WindowResult:
        classes = {}
        if estimate.per_image is not None:
            predicted = evidence.signals.predicted
            counts, sums = np.bincount(predicted), np.bincount(predicted, estimate.per_image)
            classes = {
                name: {"images": int(images), "estimated_accuracy": float(total / images)}
                for name, images, total in zip(
                    self._architecture.classes, counts, sums, strict=False
                )
                if images
            }
        return replace(
            result,
            estimated_accuracy=estimate.accuracy,
            lower=estimate.lower,
            upper=estimate.upper,
            contrastive_accuracy=evidence.top1,
            estimates={
                self._chosen.name: estimate.accuracy,
                **{each.name: each(evidence).accuracy for each in self._beside},
            },
            classes=classes,
            out_of_range=estimate.out_of_range,
        )

    def _image_results(
        self, window: Window, evidence: Evidence, chances: Array | None
    ) -> list[ImageResult]:
        signals, items = evidence.signals, [image.reading.item for image in window.scored]
        columns = (
            [printable(item.key) for item in items],
            [item.made_at for item in items],
            [self._architecture.classes[label] for label in signals.predicted.tolist()],
            softmax(signals.logits).max(1).tolist(),
            [None] * len(items) if chances is None else chances.tolist(),
            evidence.hits.tolist(),
        )
        return [ImageResult(*row) for row in zip(*columns, strict=True)]
