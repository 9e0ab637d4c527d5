"""`monitor evaluate` measures the estimators' errors on labelled images."""

import json
from pathlib import Path
from statistics import fmean
from typing import Any

import click

from monitor.cli import options
from monitor.cli.shared_calibration import data_root
from monitor.common.errors import MonitorError
from monitor.config.settings import MAX_WINDOW, MIN_IMAGES, Precision
from monitor.datasets.labelled import list_labelled
from monitor.datasets.public.catalogue import folder_of
from monitor.reporting.tables import percent, table
from monitor.sources.item import printable

HEADERS = ("estimator", "estimate", "bias", "mean error", "RMSE", "coverage", "half-width")


@click.command("evaluate")
@options.bundle
@click.option(
    "--window",
    type=click.IntRange(MIN_IMAGES, MAX_WINDOW),
    default=500,
    metavar="N",
    show_default=True,
    help="Images in a window.",
)
@options.as_json
@click.option(
    "--plot", type=options.PATH, metavar="FILE.png", help="Draw estimates against the truth."
)
@data_root
@click.option("--download", is_flag=True, help="Fetch data sets that are named like svhn:test.")
@options.device
@options.precision
@click.argument("folders", metavar="LABELLED_DIR...", nargs=-1, required=True, type=options.PATH)
def command(
    bundle: Path,
    code: str | None,
    window: int,
    as_json: bool,
    plot: Path | None,
    data_root: Path | None,
    download: bool,
    device: str | None,
    precision: Precision | None,
    folders: tuple[Path, ...],
) -> None:
    """Measure every estimator's error on labelled folders, shuffled into windows."""
    if plot and not (plot.parent.is_dir() and plot.suffix.lower() == ".png"):
        raise MonitorError(f"cannot write {plot}: name a .png file in a folder that exists")

    from monitor.bundle.bundle import load_bundle
    from monitor.calibration.plots import Points, scatter_png
    from monitor.evaluation import assessment
    from monitor.windows.scorer import Scorer

    loaded = load_bundle(bundle, code)
    scorer = Scorer(loaded, device, precision=precision or "auto")
    panels: dict[str, dict[str, Points]] = {}
    refusal = None if download else "only --download lets `evaluate` fetch it"
    classes = loaded.classifier.architecture.classes
    listed = [list_labelled(folder_of(each, data_root, refusal), classes) for each in folders]
    for folder, files in zip(folders, listed, strict=True):
        name, images = printable(str(folder)), assessment.score_labelled(scorer, files)
        windows = assessment.shuffled_windows(images, window)
        outcomes = assessment.assess(loaded.calibration, images, windows)
        record = {
            "data": name,
            "images": sum(map(len, windows)),
            "unreadable": len(files.items) - len(images),
            "windows": len(windows),
            "true_accuracy": fmean(images.correct[rows].mean() for rows in windows),
            "estimators": {
                key: vars(assessment.Quality.of(each)) for key, each in outcomes.items()
            },
        }
        click.echo(json.dumps(record) if as_json else _as_table(record))
        for key, each in outcomes.items():
            panels.setdefault(key, {})[name] = assessment.points(each)
    if plot:
        plot.write_bytes(scatter_png(panels))


def _as_table(record: dict[str, Any]) -> str:
    rows = [
        (
            *(name, percent(each["estimate"]), f"{100 * each['bias']:+.1f}"),
            *(f"{100 * each[key]:.1f}" for key in ("mae", "rmse")),
            *(f"{each['coverage']:.0%}", f"{100 * each['half_width']:.1f}"),
        )
        for name, each in record["estimators"].items()
    ]
    title = "{data}: true accuracy {true_accuracy:.1%} over {images} images in {windows} windows"
    title += ", {unreadable} unreadable"
    return f"{title.format(**record)}\n\n{table(HEADERS, rows)}\n"
