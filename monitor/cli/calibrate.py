"""`monitor calibrate`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from monitor.bundle.folder import check_destination
from monitor.cli import options
from monitor.reporting import percent, table
from monitor.sources.labelled import list_labelled

if TYPE_CHECKING:
    import torch

    from monitor.dataset import Dataset
    from monitor.models.classifier import Classifier


@click.command("calibrate")
@options.bundle
@options.data
@options.calibration
def command(
    bundle: Path,
    code: str | None,
    data: Path,
    labels: Path | None,
    sets: int | None,
    offline: bool,
    seed: int,
    device: str | None,
) -> None:
    """Fit a bundle's estimators again, on labelled images."""
    from monitor.bundle.bundle import load_bundle
    from monitor.dataset import load_dataset
    from monitor.models.device import pick_device

    classifier, chosen = load_bundle(bundle, code).classifier, pick_device(device)
    check_destination(bundle)
    files = list_labelled(data, classifier.architecture.classes, labels)
    labelled = load_dataset(files, classifier.architecture.preprocessing)
    calibrate_and_save(classifier, labelled, chosen, bundle, sets=sets, seed=seed, offline=offline)


def calibrate_and_save(
    classifier: "Classifier",
    labelled: "Dataset",
    device: "torch.device",
    out: Path,
    *,
    sets: int | None,
    seed: int,
    offline: bool,
) -> None:
    from monitor.bundle.bundle import save_bundle
    from monitor.calibration.calibrate import calibrate
    from monitor.calibration.gathering import gather

    material = gather(classifier, labelled, device, sets=sets, seed=seed, offline=offline)
    calibration = calibrate(material, seed)
    save_bundle(out, classifier, calibration)
    summary = calibration.summary
    click.echo(
        f"Reference accuracy: {percent(summary.reference_accuracy)} "
        f"on {summary.held_out_images} held-out images\n"
        f"Witness: {calibration.witness.spec}\n"
        f"Calibrated on {summary.sets} synthetic sets\n"
    )
    rows = [
        (
            fit.name,
            f"{fit.r:.2f}",
            f"{100 * fit.held_out_error:.1f} points",
            "" if fit.trusted(classifier.architecture.frozen) else "fitted badly",
        )
        for fit in summary.estimators
    ]
    click.echo(table(("estimator", "r", "held-out error", ""), rows))
    click.echo(f"\nWrote {click.format_filename(out)}")
