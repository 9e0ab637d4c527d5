"""The Python API: attach a model, load a bundle, and estimate accuracy."""

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import nn

from monitor.attaching import attach as attaching
from monitor.attaching.input_choices import InputChoices, Levels, Sides
from monitor.bundle.bundle import load_bundle, save_bundle
from monitor.bundle.folder import check_destination
from monitor.calibration.calibrate import calibrate
from monitor.calibration.gathering import gather
from monitor.common.errors import MonitorError
from monitor.common.in_order import in_chunks
from monitor.config.settings import MAX_WINDOW, Precision
from monitor.datasets.class_names import read_class_names
from monitor.datasets.labelled import list_labelled
from monitor.imaging.in_memory import Images, as_items
from monitor.imaging.preprocessing import Channels, Interpolation
from monitor.models.adapters.runner import Request
from monitor.models.device import pick_device
from monitor.reporting.verdict import Verdict
from monitor.windows.scorer import Scored, Scorer
from monitor.windows.window import Window
from storage.records import ClassFigures, ImageResult, WindowResult

__all__ = [
    "ClassFigures",
    "ImageResult",
    "Monitor",
    "MonitorError",
    "Scored",
    "WindowResult",
    "attach",
    "load",
]

PathLike = str | os.PathLike[str]
BATCHES_AHEAD = 64
"""Images are drawn from the caller this many batches at a time, so a generator may be long."""


class Monitor:
    """A loaded bundle, ready to estimate accuracy. Threads may share one, and take turns."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._turn = scorer, threading.Lock()

    @property
    def classes(self) -> list[str]:
        return list(self._scorer.bundle.classifier.architecture.classes)

    @property
    def reference_accuracy(self) -> float:
        """At the class mix that calibration was given, or else at the labelled images' mix."""
        return self._scorer.reference_accuracy

    @property
    def verdict(self) -> str:
        """What `monitor attach` prints: the drops that will be caught, and what to label."""
        return str(Verdict(self._scorer.bundle.calibration.summary, self.classes))

    def estimate(self, images: Images, *, preprocessed: bool = False) -> Scored:
        """Score paths, folders, PIL images or tensors as one window.

        A tensor is one image or a batch, channels first, as uint8 or floats from 0 to 1. With
        `preprocessed` it is what the model itself is given: resized, cropped and normalised.
        """
        scorer, window = self._scorer, Window()
        preprocessing = scorer.bundle.classifier.architecture.preprocessing
        items = as_items(images, preprocessing, preprocessed=preprocessed)
        with self._turn:
            for part in in_chunks(items, BATCHES_AHEAD * scorer.batch_size):
                if len(window) + len(part) > MAX_WINDOW:
                    raise MonitorError(f"a window holds at most {MAX_WINDOW:,} images")
                for image in scorer.measure(part):
                    window.add(image)
            if not len(window):
                raise MonitorError("there are no images to estimate from")
            return scorer.score(window)


def load(
    bundle: PathLike,
    *,
    device: str | None = None,
    estimator: str | None = None,
    precision: Precision = "auto",
    code: str | nn.Module | None = None,
) -> Monitor:
    """Load a bundle. `code` is the model, for a bundle whose model did not convert to ONNX."""
    # Building a network draws random weights, which must not move the caller's generator.
    with torch.random.fork_rng([]):
        return Monitor(
            Scorer(load_bundle(Path(bundle), code), device, estimator, precision=precision)
        )


def attach(
    model: nn.Module | PathLike,
    data: PathLike,
    out: PathLike,
    *,
    labels: PathLike | None = None,
    classes: PathLike | Sequence[str] | None = None,
    weights: PathLike | None = None,
    trust_code: bool = False,
    size: Sides | None = None,
    resize: Sides | None = None,
    interpolation: Interpolation | None = None,
    channels: Channels | None = None,
    mean: Levels | None = None,
    std: Levels | None = None,
    scale: int | None = None,
    exif_orientation: bool = True,
    mix: Mapping[str, float] | None = None,
    sets: int | None = None,
    offline: bool = False,
    seed: int = 0,
    device: str | None = None,
) -> Monitor:
    """Make a bundle from a model and labelled images, as `monitor attach` does, and load it.

    `model` may also be a module, which is copied and never changed.
    """
    check_destination(Path(out))
    files = list_labelled(Path(data), table=Path(labels) if labels else None)
    names = read_class_names(Path(classes)) if isinstance(classes, str | os.PathLike) else classes
    spec = model if isinstance(model, nn.Module) else os.fspath(model)
    request = Request(spec, Path(weights) if weights else None, trust_code, offline)
    inputs = InputChoices(size, resize, interpolation, channels, mean, std, scale, exif_orientation)
    chosen = pick_device(device)
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        classifier, labelled = attaching.attach(
            request, files, inputs, chosen, classes=names, seed=seed
        )
        gathered = gather(
            classifier, labelled, chosen, sets=sets, seed=seed, offline=offline, mix=mix
        )
        save_bundle(Path(out), classifier, calibrate(gathered, seed))
    return load(out, device=device, code=spec)
