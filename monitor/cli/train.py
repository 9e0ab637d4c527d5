"""`monitor train`"""

from pathlib import Path
from typing import Any

import click

from monitor.bundle.folder import check_destination
from monitor.cli import options
from monitor.cli.calibrate import calibrate_and_save
from monitor.sources.labelled import list_labelled


@click.command("train")
@options.data
@click.option("--out", type=options.PATH, required=True, metavar="BUNDLE", help="Folder to write.")
@click.option("--backbone", metavar="NAME", help="lenet5 or resnet18.  [default: lenet5]")
@click.option("--task", type=click.Choice(["simclr"]), expose_value=False, help="The second head.")
@click.option("--init", metavar="timm:NAME", help="Start from pretrained weights.")
@click.option("--epochs", type=click.IntRange(1), help="[default: 20 or more; 5 with --init]")
@click.option("--size", type=click.IntRange(16, 1024), help="Input side.  [default: from the data]")
@click.option(
    "--exif-orientation/--no-exif-orientation", default=True, help="Turn images upright.  [default]"
)
@options.calibration
def command(data: Path, out: Path, sets: int | None, device: str | None, **choices: Any) -> None:
    """Train a classifier with a SimCLR head, and calibrate it on held-out images."""
    check_destination(out)
    files = list_labelled(data)

    from monitor.models.device import pick_device
    from monitor.training import Recipe, train

    recipe, chosen = Recipe(**choices), pick_device(device)
    classifier, labelled = train(files, recipe, chosen)
    calibrate_and_save(
        classifier, labelled, chosen, out, sets=sets, seed=recipe.seed, offline=recipe.offline
    )
