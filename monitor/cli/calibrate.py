"""`monitor calibrate` fits a bundle's estimators again."""

from pathlib import Path
from typing import Any

import click

from monitor.bundle.folder import check_destination
from monitor.cli import options
from monitor.cli.shared_calibration import Calibrating, calibration_options
from monitor.datasets.labelled import list_labelled


@click.command("calibrate")
@options.bundle
@options.data
@calibration_options
def command(
    bundle: Path, code: str | None, data: Path, labels: Path | None, **choices: Any
) -> None:
    """Fit a bundle's estimators again, on labelled images."""
    calibrating = Calibrating.taken_from(choices)

    from monitor.bundle.bundle import load_bundle
    from monitor.datasets.decoded import load_dataset
    from monitor.models.device import pick_device

    classifier, device = load_bundle(bundle, code).classifier, pick_device(calibrating.device)
    check_destination(bundle)
    files = list_labelled(calibrating.folder(data), classifier.architecture.classes, labels)
    labelled = load_dataset(files, classifier.architecture.preprocessing)
    calibrating.save(classifier, labelled, device, bundle)
