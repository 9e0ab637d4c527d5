"""A bundle at work: items to measurements, and a window of those to a result."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from monitor.bundle.bundle import Bundle
from monitor.errors import MonitorError
from monitor.estimators.registry import DEFAULT_ESTIMATOR
from monitor.imaging.loading import load_batches
from monitor.models.device import batch_size_for, pick_device
from monitor.scoring.passes import Passes
from monitor.scoring.top1 import Evidence, Matcher
from monitor.scoring.window import Measured, Window
from monitor.settings import MIN_IMAGES
from monitor.sources.item import Item, printable
from storage.records import ImageResult, WindowResult

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    result: WindowResult
    images: list[ImageResult]


class Scorer:
    def __init__(
        self, bundle: Bundle, device: str | None = None, estimator: str | None = None
    ) -> None:
        self.bundle = bundle
        self.device = pick_device(device)
        self._architecture = bundle.classifier.architecture
        self.batch_size = batch_size_for(self.device, self._architecture.preprocessing.size)
        summary = bundle.calibration.summary
        self.reference_accuracy = summary.reference_accuracy
        self._fitted = {fitted.name: fitted for fitted in summary.estimators}
        self._estimator = estimator or DEFAULT_ESTIMATOR
        if self._estimator not in self._fitted:
            known = ", ".join(self._fitted)
            raise MonitorError(f"unknown estimator {self._estimator!r}; this bundle has {known}")
        if not (chosen := self._fitted[self._estimator]).trusted:
            log.warning(
                "%s fitted this model badly (r = %.2f): do not trust it", chosen.name, chosen.r
            )
        model = bundle.classifier.network.for_inference(self.device)
        self._passes = Passes(model, self.device, self._architecture.views)
        self._match = Matcher(summary.group_size, summary.repeat_distance, bundle.calibration.bank)

    def measure(self, items: Sequence[Item]) -> Iterator[Measured]:
        """One measurement an item, in order."""
        for batch in load_batches(items, self._architecture.preprocessing, self.batch_size):
            signals = self._passes(batch.pixels) if len(batch.pixels) else None
            rows = count()
            for reading in batch.readings:
                if reading.error:
                    yield Measured(reading, None)
                else:
                    yield Measured(reading, signals, next(rows))

    def score(self, window: Window) -> Scored:
        times = [reading.item.made_at for reading in window.readings]
        result = WindowResult(
            images=len(window.scored),
            unreadable=len(window.unreadable),
            reference_accuracy=self.reference_accuracy,
            estimator=self._estimator,
            bundle=self.bundle.id,
            folder=printable(window.folder),
            first_image_at=min(times),
            last_image_at=max(times),
            scored_at=time.time(),
        )
        images = []
        if window.scored:
            evidence = self._match(window.signals())
            result = self._with_estimate(result, evidence)
            images = self._image_results(window, evidence)
        for reading in (image.reading for image in window.unreadable):
            key = printable(reading.item.key)
            log.warning("Unreadable image %r: %s", key, reading.error)
            images.append(ImageResult(key, reading.item.made_at, None, None, None, reading.error))
        return Scored(result, images)

    def _with_estimate(self, result: WindowResult, evidence: Evidence) -> WindowResult:
        result = replace(result, distinct_images=evidence.distinct)
        if result.images < MIN_IMAGES:
            return result
        predictions = {name: fit.estimator.predict(evidence) for name, fit in self._fitted.items()}
        chosen = predictions[self._estimator]
        lower, upper = self._fitted[self._estimator].band.around(chosen)
        return replace(
            result,
            estimated_accuracy=chosen.accuracy,
            lower=lower,
            upper=upper,
            contrastive_accuracy=evidence.top1,
            estimates={name: prediction.accuracy for name, prediction in predictions.items()},
            out_of_range=not chosen.in_range,
        )

    def _image_results(self, window: Window, evidence: Evidence) -> list[ImageResult]:
        classes, signals = self._architecture.classes, evidence.signals
        return [
            ImageResult(printable(item.key), item.made_at, classes[label], confidence, hit, None)
            for item, label, confidence, hit in zip(
                (image.reading.item for image in window.scored),
                signals.predicted.tolist(),
                signals.confidence.tolist(),
                evidence.hits.tolist(),
                strict=True,
            )
        ]
