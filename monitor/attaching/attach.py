"""Attaches a user's model as it is: nothing that it computes is changed."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from monitor.attaching.classes import name_outputs
from monitor.attaching.half_views import with_half_views
from monitor.attaching.input_choices import InputChoices
from monitor.attaching.simclr_head import train_simclr_head
from monitor.attaching.trial_run import draw_sample, try_out
from monitor.calibration.gathering import refuse_chance, split
from monitor.datasets.decoded import Dataset, load_dataset
from monitor.datasets.labelled import LabelledFiles
from monitor.models.adapters.conversion import storable
from monitor.models.adapters.runner import Request
from monitor.models.adapters.specs import open_model
from monitor.models.attached import Attached
from monitor.models.classifier import Architecture, Classifier

log = logging.getLogger(__name__)


def attach(
    request: Request,
    files: LabelledFiles,
    inputs: InputChoices,
    device: torch.device,
    *,
    classes: Sequence[str] | None = None,
    seed: int = 0,
) -> tuple[Classifier, Dataset]:
    """Open the model and fit its SimCLR head. Return the classifier and all labelled images."""
    opened = open_model(replace(request, shape=inputs.shape))
    preprocessing = inputs.over(opened.preprocessing)
    log.info("Preprocessing: %s", preprocessing)
    sample = draw_sample(files, preprocessing)
    adaptation, predicted = try_out(opened.runner, sample.inputs, preprocessing, frozen=True)
    count, predictions = max(adaptation.outputs, 2), (sample.rows, predicted)
    files = files.matched_to(name_outputs(files, count, classes, opened.classes, predictions))
    labels = np.array(files.labels)[sample.rows]
    # So few images can only catch a model that is hopeless. Calibration looks closer.
    if np.mean(predicted == labels) <= 1 / count:
        refuse_chance(predicted, labels, count)
    data = load_dataset(files, preprocessing)
    teaching, _ = split(data, trained_on=data.hashes[:0])

    runner = storable(opened.runner, sample.inputs)
    if runner is not opened.runner:
        adaptation, _ = try_out(runner, sample.inputs, preprocessing, frozen=True)
    torch.manual_seed(seed)
    architecture = Architecture(
        backbone=adaptation, classes=files.classes, preprocessing=preprocessing
    )
    network = Attached(runner, adaptation, preprocessing).eval()
    classifier = Classifier(with_half_views(architecture, network), network, teaching.hashes)
    train_simclr_head(classifier, teaching, device)
    return classifier, data
