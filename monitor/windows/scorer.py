"""The one scoring path that every command uses: from measured images to a window's result."""

import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from monitor.bundle.bundle import Bundle
from monitor.common.errors import MonitorError
from monitor.config.settings import MIN_IMAGES, Precision
from monitor.estimators.base import Array
from monitor.estimators.interval import Estimate
from monitor.estimators.registry import ALWAYS_REPORTED, DEFAULT_ESTIMATOR
from monitor.estimators.rotation import RotationAccuracy
from monitor.imaging.look import typical
from monitor.inference.threads import leaving_cores_free
from monitor.inference.top1 import Evidence
from monitor.sources.item import Item, printable
from monitor.windows.measurer import LocalMeasurer, Measurer
from monitor.windows.window import Measured, Window
from storage.records import BundleFacts, ImageResult, WindowResult, is_frozen

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    """A window's result, and one row for each of its images."""

    result: WindowResult
    images: list[ImageResult]


class Scorer:
    """A loaded bundle: it has images measured, and estimates the accuracy of each window."""

    def __init__(
        self,
        bundle: Bundle,
        device: str | None = None,
        estimator: str | None = None,
        *,
        precision: Precision = "auto",
        thumbnails: bool = False,
        measurer: Measurer | None = None,
    ) -> None:
        """With no `measurer`, a local one is made from `device`, `precision` and `thumbnails`."""
        self.bundle = bundle
        self._architecture = bundle.classifier.architecture
        calibration = bundle.calibration
        self.facts = BundleFacts(bundle.id, self._architecture.classes, calibration.summary.look)
        fitted = {each.name: each for each in calibration.summary.estimators}
        name = estimator or DEFAULT_ESTIMATOR
        if name == RotationAccuracy.name and name not in fitted:
            raise MonitorError("the rotation estimator needs a bundle from `train --task rotation`")
        if name not in fitted:
            raise MonitorError(f"unknown estimator {name!r}; this bundle has {', '.join(fitted)}")
        self._chosen, beside = fitted[name], fitted[ALWAYS_REPORTED]
        # A baseline is anchored on fewer of the labelled images than `fused` is.
        self.reference_accuracy = self._chosen.band.reference_accuracy
        frozen = self._architecture.frozen
        self._beside = [beside] if beside.trusted(frozen) or not frozen else []
        if name == DEFAULT_ESTIMATOR and RotationAccuracy.name in fitted:
            self._beside.append(fitted[RotationAccuracy.name])
        if not self._chosen.trusted(frozen):
            log.warning(
                "%s fitted this model badly (r = %.2f): do not trust it", name, self._chosen.r
            )
        estimators = [each.estimator for each in (self._chosen, *self._beside)]
        self.measurer = measurer or LocalMeasurer(
            bundle, estimators, device, precision, thumbnails=thumbnails
        )

    def gave(self, result: WindowResult) -> bool:
        return (result.bundle, result.estimator) == (self.bundle.id, self._chosen.name)

    def __str__(self) -> str:
        return str(self.measurer)

    @property
    def batch_size(self) -> int:
        return self.measurer.batch_size

    def measure(self, items: Iterable[Item]) -> Iterator[Measured]:
        """Yields one measurement for each item, in order."""
        return self.measurer.measure(items)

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
            late=window.late,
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
                if estimate.posterior:
                    chances = estimate.posterior.of(evidence.signals.predicted)
                result = self._with_estimate(result, evidence, estimate, chances)
            images = self._image_results(window, evidence, chances)
        for reading in (image.reading for image in window.unreadable):
            key = printable(reading.item.key)
            log.warning("Unreadable image %r: %s", key, reading.error)
            images.append(ImageResult(key, reading.item.made_at, error=reading.error))
        return Scored(result, images)

    def _with_estimate(
        self, result: WindowResult, evidence: Evidence, estimate: Estimate, chances: Array | None
    ) -> WindowResult:
        classes = {}
        if chances is not None:
            predicted = evidence.signals.predicted
            counts, sums = np.bincount(predicted), np.bincount(predicted, chances)
            classes = {
                name: {"images": int(images), "estimated_accuracy": float(total / images)}
                for name, images, total in zip(
                    self._architecture.classes, counts, sums, strict=False
                )
                if images
            }
        # One frame, however often it is repeated, says nothing about the feed's accuracy.
        lower, upper = (0.0, 1.0) if is_frozen(result) else (estimate.lower, estimate.upper)
        return replace(
            result,
            estimated_accuracy=estimate.accuracy,
            lower=lower,
            upper=upper,
            images_changed=estimate.changed,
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
            softmax(signals.logits, axis=1).max(1).tolist(),
            [None] * len(items) if chances is None else chances.tolist(),
            evidence.hits.tolist(),
        )
        return [ImageResult(*row) for row in zip(*columns, strict=True)]
