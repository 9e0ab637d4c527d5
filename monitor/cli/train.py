"""`monitor train` trains a classifier, and calibrates it into a bundle."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from monitor.bundle.folder import check_destination
from monitor.cli import options
from monitor.cli.numbers import CommandWithNumbers, Numbers
from monitor.cli.shared_calibration import Calibrating, calibration_options
from monitor.datasets.labelled import list_labelled

POSITIVE = click.FloatRange(0, min_open=True)


@click.command("train", cls=CommandWithNumbers)
@options.data
@options.out
@click.option(
    "--backbone",
    metavar="NAME",
    help="lenet5, densenet40, resnet18, resnet34, resnet50, vgg11, vgg19, or the CIFAR resnet26 "
    "or resnet44.  [default: lenet5]",
)
@click.option(
    "--task",
    type=click.Choice(["simclr", "moco-v1", "moco-v2", "byol", "rotation", "none"]),
    default="simclr",
    show_default=True,
    help="What is learned beside the classes.",
)
@click.option(
    "--lambda", "task_weight", type=POSITIVE, metavar="X", help="The task's weight.  [default: 0.5]"
)
@click.option(
    "--temperature", type=POSITIVE, metavar="X", help="τ.  [default: 0.07; 0.2 for moco-v2]"
)
@click.option(
    "--crop-strength",
    type=click.FloatRange(0, 1.84),
    metavar="X",
    help="Views keep an area from a to b, and this is 2 - a - b.  [default: 0.92; 0.8 for MoCo]",
)
@click.option(
    "--colour-strength",
    type=click.FloatRange(0, 1.25),
    metavar="X",
    help="Multiplies --jitter.  [default: 1]",
)
@click.option(
    "--jitter",
    type=Numbers(float),
    metavar="B,C,S,H",
    help="Of brightness, contrast, saturation and hue.  [default: the task's]",
)
@click.option(
    "--pretrain",
    type=click.Choice(["linear", "fine-tune"]),
    help="Learn the task alone first, and then the class head or the whole network.",
)
@click.option("--epochs", type=click.IntRange(1), help="[default: 20 or more; 5 with --init]")
@click.option("--batch-size", type=click.IntRange(8), help="[default: 128; 32 above 64 px]")
@click.option("--learning-rate", type=POSITIVE, metavar="X", help="AdamW's, at its peak.")
@click.option(
    "--mixed-precision/--no-mixed-precision",
    default=None,
    help="Train in bfloat16.  [default: where that is faster]",
)
@click.option(
    "--resume/--no-resume",
    default=True,
    help="Go on from a checkpoint that the same command left in --out.  [default]",
)
@click.option("--init", metavar="SPEC", help="Fine-tune any torch model that `attach` takes.")
@options.loading
@options.inputs
@calibration_options
def command(data: Path, labels: Path | None, out: Path, resume: bool, **choices: Any) -> None:
    """Train a classifier with a self-supervised head, and calibrate it on held-out images."""
    check_destination(out)
    calibrating = Calibrating.taken_from(choices)
    files = list_labelled(calibrating.folder(data), table=labels)
    calibrating.check_mix(files)

    from monitor.attaching.input_choices import InputChoices
    from monitor.models.device import pick_device
    from monitor.models.training_checkpoints import remove_checkpoints
    from monitor.training.recipe import Recipe
    from monitor.training.train import train

    inputs = InputChoices(**{each.name: choices.pop(each.name) for each in fields(InputChoices)})
    recipe = Recipe(inputs=inputs, offline=calibrating.offline, seed=calibrating.seed, **choices)
    device = pick_device(calibrating.device)
    if not resume:
        remove_checkpoints(out)
    classifier, labelled = train(files, recipe, device, checkpoints=out)
    calibrating.save(classifier, labelled, device, out)
    remove_checkpoints(out)
