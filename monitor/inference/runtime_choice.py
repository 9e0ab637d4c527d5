"""Chooses the runtime, precision and batch size for a model, by trying them on this machine."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import numpy as np
import torch

from monitor.common.errors import MonitorError, explained
from monitor.config.settings import Precision
from monitor.inference.passes import Models, Passes
from monitor.inference.precision_audit import Audit
from monitor.inference.signals import Signals
from monitor.inference.threads import leaving_cores_free
from monitor.models.adapters.runner import agree
from monitor.models.attached import probe_images
from monitor.models.classifier import Classifier
from monitor.models.compiled import compile_trunk
from monitor.models.device import batch_size_for, has_fast_bfloat16, is_out_of_memory
from monitor.models.trunks import in_bfloat16, with_trunk
from monitor.models.witness import Witness

log = logging.getLogger(__name__)

GPU_LANES = 2
"""Two, so that the card works on one batch while another is copied."""
BATCH_SECONDS = 0.15
"""On a CPU, the batch size doubles until a batch takes this long.

Longer batches would leave cores idle at the end of a run, while the last one finishes.
"""
TRIES = 8


@dataclass(frozen=True)
class Plan:
    """How a model will be run: its lanes, batch size and runtime."""

    lanes: list[Passes]
    """The passes of each lane. They can run at the same time."""
    batch_size: int
    runtime: str

    def __str__(self) -> str:
        first = self.lanes[0]
        precision = "float32" if first.in_use is first.exact else "bfloat16"
        return f"{first.device} ({self.runtime}, {precision})"


def choose_runtime(
    classifier: Classifier,
    witness: Witness | None,
    device: torch.device,
    precision: Precision = "auto",
    *,
    rotations: bool = True,
) -> Plan:
    if precision not in get_args(Precision):
        raise MonitorError(f"unknown precision {precision!r}; use auto or fp32")
    size = classifier.architecture.preprocessing.size
    passes_of = partial(Passes.of, classifier, device, rotations=rotations)
    lanes, runtime = [], "OpenVINO"
    if device.type == "cpu" and precision == "auto":
        try:
            with explained("compiling failed"):
                lanes = _compiled(classifier, witness, passes_of, size)
        except MonitorError as error:
            log.info("The model runs uncompiled: %s", error)
    if not lanes:
        # Each lane has its own copy of the model, since a user's may keep state as it runs.
        count, runtime = GPU_LANES if device.type == "cuda" else 1, "PyTorch"
        lanes = [_uncompiled(classifier, witness, device, passes_of) for _ in range(count)]

    first = lanes[0]
    tried = precision == "auto" and has_fast_bfloat16(device) and _rough_runs(first, size)
    rough, seconds = first.rough if tried else None, partial(_seconds, first, size)
    batch_size = batch_size_for(device, size)
    with leaving_cores_free() if len(lanes) > 1 else nullcontext():
        if device.type == "cpu":
            batch_size = _short_batch(partial(seconds, rough or first.exact), batch_size)
        # A heavy model is timed on two images: more would only make the start slower.
        count = batch_size if batch_size > 8 else 2
        gains = rough and _gains(partial(seconds, count=count), first.exact, rough)
    audit = Audit() if gains else None
    return Plan([replace(each, audit=audit) for each in lanes], batch_size, runtime)


def on_probe(passes: Passes, size: int, models: Models, count: int = 3) -> Signals:
    """Run the passes on a test pattern.

    Uses three images by default: the model was traced with two, and a trace can fix the batch size.
    """
    images = probe_images(size).to(passes.device)[torch.arange(count) % 2]
    return passes.through(models, images, np.arange(count))


def _compiled(
    classifier: Classifier,
    witness: Witness | None,
    passes_of: Callable[[Models], Passes],
    size: int,
) -> list[Passes]:
    network, cores = classifier.network, torch.get_num_threads()
    trunks = compile_trunk(network.trunk, cores, any_size=classifier.architecture.views.halved)
    exact, rough = (Models(with_trunk(network, each)) for each in trunks)
    if witness:
        full, half = compile_trunk(witness.trunk, cores, any_size=False)
        # Where float32 is only for audits, a second compiled witness is not worth its memory.
        audited = has_fast_bfloat16(torch.device("cpu"))
        exact = replace(exact, witness=witness if audited else with_trunk(witness, full))
        rough = replace(rough, witness=with_trunk(witness, half))
    passes = replace(passes_of(exact), rough=rough)
    plain, ours = (vars(on_probe(passes, size, each)) for each in (Models(network, witness), exact))
    for name in ("logits", "view_logits", "features", *(["witness"] if witness else [])):
        if not agree(torch.from_numpy(plain[name]), torch.from_numpy(ours[name])):
            raise MonitorError(f"compiled, it gives other {name.replace('_', ' ')}")
    return [passes] * cores


def _uncompiled(
    classifier: Classifier,
    witness: Witness | None,
    device: torch.device,
    passes_of: Callable[[Models], Passes],
) -> Passes:
    network, ready = classifier.network.ready_on(device), witness and witness.ready_on(device)
    rough = Models(in_bfloat16(network), ready and in_bfloat16(ready))
    return replace(passes_of(Models(network, ready)), rough=rough)


def _rough_runs(passes: Passes, size: int) -> bool:
    assert passes.rough
    try:
        with explained("bfloat16 failed"):
            return bool(on_probe(passes, size, passes.rough).finite.all())
    except MonitorError as error:
        log.info("The model runs in float32: %s", error)
        return False


def _seconds(passes: Passes, size: int, models: Models, count: int) -> float:
    started, worked = time.perf_counter(), time.process_time()
    try:
        on_probe(passes, size, models, count)
    except (RuntimeError, MonitorError) as error:
        if is_out_of_memory(error):
            return math.inf
        raise
    seconds = time.perf_counter() - started
    # CPU time leaves out the wait for a core on a busy machine.
    return min(seconds, time.process_time() - worked) if passes.device.type == "cpu" else seconds


def _short_batch(seconds: Callable[[int], float], most: int) -> int:
    size = 2
    # Each size gets two tries, because the first run at a size also builds its kernels.
    while size < most and any(seconds(size) < BATCH_SECONDS for _ in range(2)):
        size *= 2
    return min(size, most)


def _gains(seconds: Callable[[Models], float], exact: Models, rough: Models) -> bool:
    """Whether bfloat16 is faster. Best times are compared, since noise only ever adds time."""
    best = np.array([seconds(exact), seconds(rough)])
    for _ in range(TRIES):
        best = np.minimum(best, [seconds(exact), seconds(rough)])
        if best[1] < best[0] or best[0] == math.inf:
            return True
    return False
