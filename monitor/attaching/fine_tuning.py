"""Prepares a user's torch model for fine-tuning, and for the bundle afterwards."""

from dataclasses import replace

import torch
from torch import nn

from monitor.attaching.classes import name_outputs
from monitor.attaching.input_choices import InputChoices
from monitor.attaching.trial_run import draw_sample, try_out
from monitor.common.errors import MonitorError
from monitor.datasets.class_names import match_names
from monitor.datasets.decoded import typical_size
from monitor.datasets.labelled import LabelledFiles
from monitor.models.adapters.conversion import require_converter, storable
from monitor.models.adapters.runner import Request
from monitor.models.adapters.specs import open_model
from monitor.models.adapters.torch_runner import TorchRunner, resize_head
from monitor.models.attached import Attached
from monitor.models.classifier import Architecture

RATE, RATE_WITHOUT_BATCH_NORM = 3e-4, 5e-5
"""Learning rates. Transformers and VGGs forget what they knew at the rate that suits a ResNet."""


def start_from(
    request: Request, files: LabelledFiles, inputs: InputChoices
) -> tuple[Architecture, Attached]:
    """Open a user's model for training.

    It keeps its class head if that has one output for each labelled class, and else gets a new one.
    """
    opened = open_model(replace(request, shape=inputs.shape, to_train=True))
    runner, name = opened.runner, opened.runner.origin.name
    if not isinstance(runner, TorchRunner):
        raise MonitorError(
            f"{name} is {runner.origin.kind.upper()}, which cannot be trained; use `monitor attach`"
        )
    if runner.origin.kind == "code":
        require_converter()
    preprocessing = inputs.over({"shape": (typical_size(files.items),) * 2} | opened.preprocessing)
    sample = draw_sample(files, preprocessing)
    adaptation, predicted = try_out(runner, sample.inputs, preprocessing, frozen=False)
    classes = files.classes
    if max(adaptation.outputs, 2) == len(classes):
        fits = len(match_names(classes, opened.classes)) == len(classes)
        known = opened.classes if fits else ()
        classes = name_outputs(files, len(classes), None, known, (sample.rows, predicted))
    else:
        with torch.no_grad():
            _, head = runner.with_head(sample.inputs[:2])
        if head is None:
            raise MonitorError(
                f"{name} has {adaptation.outputs} outputs and {files.root} has {len(classes)} "
                "classes; its head cannot be replaced, because it is no plain Linear or Conv2d"
            )
        resize_head(head, len(classes))
        adaptation, _ = try_out(runner, sample.inputs[:2], preprocessing, frozen=False)
    architecture = Architecture(backbone=adaptation, classes=classes, preprocessing=preprocessing)
    return architecture, Attached(runner, adaptation, preprocessing).requires_grad_()


def learning_rate(network: Attached) -> float:
    normalised = any(isinstance(each, nn.BatchNorm2d) for each in network.runner.modules())
    return RATE if normalised else RATE_WITHOUT_BATCH_NORM


def finish(
    architecture: Architecture, trained: Attached, files: LabelledFiles
) -> tuple[Architecture, Attached]:
    """Return the trained model in the form that a bundle keeps."""
    preprocessing = architecture.preprocessing
    inputs = draw_sample(files, preprocessing).inputs
    runner = storable(trained.runner, inputs, same_features=True)
    adaptation, _ = try_out(runner, inputs, preprocessing, frozen=False)
    network = Attached(runner, adaptation, preprocessing).eval()
    network.simclr_head = trained.simclr_head
    return architecture.model_copy(update={"backbone": adaptation}), network
