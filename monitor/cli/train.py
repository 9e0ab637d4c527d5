"""`monitor train`"""

from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from monitor.bundle.folder import check_destination
from monitor.cli import options
from monitor.cli.calibrate import calibrate_and_save
from monitor.cli.numbers import CommandWithNumbers
from monitor.sources.labelled import list_labelled


@click.command("train", cls=CommandWithNumbers)
@options.data
@options.out
@click.option("--backbone", metavar="NAME", help="lenet5 or resnet18.  [default: lenet5]")
@click.option("--task", type=click.Choice(["simclr"]), expose_value=False, help="The second head.")
@click.option("--epochs", type=click.IntRange(1), help="[default: 20 or more; 5 with --init]")
@click.option("--init", metavar="SPEC", help="Fine-tune any torch model that `attach` takes.")
@options.loading
@options.inputs
@options.calibration
def command(
    data: Path, labels: Path | None, out: Path, sets: int | None, device: str | None, **choices: Any
) -> None:
    """Train a classifier with a SimCLR head, and calibrate it on held-out images."""
    check_destination(out)
    files = list_labelled(data, table=labels)

    from monitor.attaching.choices import InputChoices
    from monitor.models.device import pick_device
    from monitor.training import Recipe, train

    inputs = InputChoices(**{each.name: choices.pop(each.name) for each in fields(InputChoices)})
    recipe, chosen = Recipe(inputs=inputs, **choices), pick_device(device)
    classifier, labelled = train(files, recipe, chosen)
    calibrate_and_save(
        classifier, labelled, chosen, out, sets=sets, seed=recipe.seed, offline=recipe.offline
    )
