"""The one scoring path that every command uses: from measured images to a window's result."""

import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from sqlalchemy import Connection

from monitor.bundle.bundle import Bundle
from monitor.common.errors import MonitorError
from monitor.config.settings import MIN_IMAGES, Precision
from monitor.estimators.classes.counts import confusion_of
from monitor.estimators.interval import Estimate
from monitor.estimators.posterior import Posterior
from monitor.estimators.registry import ALWAYS_REPORTED, DEFAULT_ESTIMATOR
from monitor.estimators.rotation import RotationAccuracy
from monitor.imaging.look import typical
from monitor.inference.threads import leaving_cores_free
from monitor.inference.top1 import Evidence
from monitor.sources.item import Item, printable
from monitor.windows.class_results import by_name
from monitor.windows.image_results import image_results
from monitor.windows.measurer import LocalMeasurer, Measurer
from monitor.windows.stream_memory import StreamMemory
from monitor.windows.window import Measured, Window
from storage.records import BundleFacts, ImageResult, Stream, WindowResult, is_frozen

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    """A window's result, and one row for each of its images."""

    result: WindowResult
    images: list[ImageResult]
    memory: StreamMemory | None = field(default=None, repr=False, compare=False)
    """What to score the stream's next window with."""
    learnt: bool = False
    """Whether the stream's baseline has learnt from this window."""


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
        self._new_stream = StreamMemory(calibration.summary.baseline)
        self.reference_accuracy = self._reference(self._new_stream)
        frozen = self._architecture.frozen
        self._top1_tracks_accuracy = beside.trusted(frozen)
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

    def resume(self, connection: Connection, stream: Stream) -> StreamMemory:
        """Returns the memory to score a stored stream's next window with."""
        return self._new_stream.resumed(connection, stream, self.bundle.id, self._chosen.name)

    def _reference(self, memory: StreamMemory) -> float:
        """Returns the reference accuracy at a stream's usual class mix."""
        # A baseline estimator is anchored on fewer of the labelled images, in their own mix.
        if not self._chosen.estimator.gives_posterior:
            return self._chosen.band.reference_accuracy
        return memory.baseline.accuracy

    def score_in_turn(self, windows: Iterable[Window]) -> Iterator[Scored]:
        """Scores the windows of one stream, each with the memory of those before it."""
        memory = None
        for window in windows:
            scored = self.score(window, memory)
            memory = scored.memory
            yield scored

    def score(self, window: Window, memory: StreamMemory | None = None) -> Scored:
        """With no `memory`, the window is the first of its stream."""
        with leaving_cores_free():
            return self._score(window, memory or self._new_stream)

    def _score(self, window: Window, memory: StreamMemory) -> Scored:
        times = [reading.item.made_at for reading in window.readings]
        result = WindowResult(
            images=len(window.scored),
            unreadable=len(window.unreadable),
            reference_accuracy=self._reference(memory),
            estimator=self._chosen.name,
            bundle=self.bundle.id,
            folder=printable(window.folder),
            late=window.late,
            first_image_at=min(times),
            last_image_at=max(times),
            scored_at=time.time(),
            top1_tracks_accuracy=self._top1_tracks_accuracy,
        )
        images, before = [], memory
        if window.scored:
            evidence = self.bundle.calibration.matcher(window.signals())
            readings = [image.reading for image in window.scored]
            result = replace(
                result,
                distinct_images=evidence.distinct,
                effective_images=evidence.effective_size,
                look=typical([each.look for each in readings], [each.shape for each in readings]),
            )
            posterior = None
            if result.images >= MIN_IMAGES:
                estimate = self._chosen(evidence)
                posterior = estimate.posterior
                result = self._with_estimate(result, evidence, estimate)
                result, memory = self._with_classes(result, evidence, posterior, memory)
            images = image_results(window, evidence, posterior, self._architecture.classes)
        for reading in (image.reading for image in window.unreadable):
            key = printable(reading.item.key)
            log.warning("Unreadable image %r: %s", key, reading.error)
            images.append(ImageResult(key, reading.item.made_at, error=reading.error))
        return Scored(result, images, memory, learnt=memory.baseline is not before.baseline)

    def _with_estimate(
        self, result: WindowResult, evidence: Evidence, estimate: Estimate
    ) -> WindowResult:
        # One frame, however often it is repeated, says nothing about the feed's accuracy.
        lower, upper = (0.0, 1.0) if is_frozen(result) else (estimate.lower, estimate.upper)
        return replace(
            result,
            estimated_accuracy=estimate.accuracy,
            lower=lower,
            upper=upper,
            own_error=estimate.own_error,
            images_changed=estimate.changed,
            contrastive_accuracy=evidence.top1,
            estimates={
                self._chosen.name: estimate.accuracy,
                **{each.name: each(evidence).accuracy for each in self._beside},
            },
            out_of_range=estimate.out_of_range,
            **(estimate.strangeness._asdict() if estimate.strangeness else {}),
        )

    def _with_classes(
        self,
        result: WindowResult,
        evidence: Evidence,
        posterior: Posterior | None,
        memory: StreamMemory,
    ) -> tuple[WindowResult, StreamMemory]:
        names, answers = self._architecture.classes, evidence.signals.predicted
        if posterior:
            return memory.with_classes(result, confusion_of(posterior, answers, len(names)), names)
        counts = np.bincount(answers, minlength=len(names))
        classes = by_name(names, {"images": counts, "share": counts / result.images})
        return replace(result, classes=classes), memory
