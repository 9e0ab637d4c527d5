"""`monitor attach` makes a bundle from the user's own model."""

from pathlib import Path
from typing import Any

import click

from monitor.bundle.folder import check_destination
from monitor.cli import options
from monitor.cli.numbers import CommandWithNumbers
from monitor.cli.shared_calibration import Calibrating, calibration_options
from monitor.datasets.class_names import read_class_names
from monitor.datasets.labelled import list_labelled


@click.command("attach", cls=CommandWithNumbers)
@click.option(
    "--model",
    required=True,
    metavar="SPEC",
    help="timm:NAME, torchvision:NAME, hf:NAME, a Hugging Face folder, package.module:function, "
    "or an ONNX, TorchScript or torch.export file.",
)
@options.data
@options.out
@options.loading
@click.option("--classes", type=options.PATH, metavar="FILE", help="Names in the model's order.")
@options.inputs
@calibration_options
def command(
    model: str,
    data: Path,
    labels: Path | None,
    out: Path,
    weights: Path | None,
    trust_code: bool,
    classes: Path | None,
    **choices: Any,
) -> None:
    """Make a bundle from your own model, unchanged, and images that it was not trained on.

    Preprocessing and class names come from the model's metadata, unless flags give them.
    """
    check_destination(out)
    calibrating = Calibrating.taken_from(choices)
    files = list_labelled(calibrating.folder(data), table=labels)
    names = read_class_names(classes) if classes else None

    from monitor.attaching.attach import attach
    from monitor.attaching.input_choices import InputChoices
    from monitor.models.adapters.runner import Request
    from monitor.models.device import pick_device

    request = Request(model, weights, trust_code, calibrating.offline)
    device = pick_device(calibrating.device)
    classifier, labelled = attach(
        request, files, InputChoices(**choices), device, classes=names, seed=calibrating.seed
    )
    calibrating.save(classifier, labelled, device, out)
