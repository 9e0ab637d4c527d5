"""Running a user's model on a few labelled images, before any long work."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from monitor.common.errors import MonitorError, explained
from monitor.datasets.decoded import Indices
from monitor.datasets.labelled import LabelledFiles
from monitor.imaging.loading import load_batches
from monitor.imaging.model_input import model_input
from monitor.imaging.ops import to_images
from monitor.imaging.preprocessing import Preprocessing
from monitor.models.adapters.runner import Runner, agree
from monitor.models.attached import Adaptation, as_logits, probe

IMAGES, AT_ONCE = 64, 8


@dataclass(frozen=True)
class Sample:
    """A few labelled images, preprocessed for the model."""

    inputs: Tensor
    rows: Indices
    """Their places among the labelled files."""


def draw_sample(files: LabelledFiles, preprocessing: Preprocessing) -> Sample:
    rows = np.random.default_rng(0).permutation(len(files.items))[:IMAGES]
    (batch,) = load_batches([files.items[row] for row in rows], preprocessing, IMAGES)
    if len(batch.pixels) < 2:
        reason = batch.readings[0].error or "there are too few"
        raise MonitorError(f"cannot use the images of {files.root}: {reason}")
    inputs = model_input(to_images(batch.pixels, torch.device("cpu")), preprocessing)
    return Sample(inputs, rows[[reading.error is None for reading in batch.readings]])


@torch.no_grad()
def try_out(
    runner: Runner, inputs: Tensor, preprocessing: Preprocessing, *, frozen: bool
) -> tuple[Adaptation, Indices]:
    """Run and check the model on `inputs`. Return the form of its outputs, and its predictions."""
    name = runner.origin.name
    with explained(f"{name} fails on input {list(inputs.shape[1:])}; check --size and --channels"):
        answers = [runner(batch) for batch in inputs.split(AT_ONCE)]
        alone = runner(inputs[:1]).scores
    scores, features = torch.cat([each.scores for each in answers]), answers[0].features
    if not scores.isfinite().all():
        raise MonitorError(f"{name} returns NaN; check its weights and its preprocessing")
    # Loose, because a model that quantises on the fly rounds by its batch.
    if not agree(scores[:1], alone, 0.1):
        raise MonitorError(
            f"{name} gives one image other scores from run to run, or in another batch; "
            "export it in eval mode"
        )
    bounded = bool(((scores >= 0) & (scores <= 1)).all())
    summing = scores.shape[1] == 1 or bool((scores.sum(1) - 1).abs().max() < 0.05)
    logits = as_logits(scores, probabilities=bounded and summing)
    adaptation = Adaptation(
        origin=runner.origin,
        outputs=scores.shape[1],
        probabilities=bounded and summing,
        width=(logits if features is None else features).shape[1],
        frozen=frozen,
        probe=probe(runner, preprocessing).tolist(),
    )
    return adaptation, logits.argmax(1).numpy()
