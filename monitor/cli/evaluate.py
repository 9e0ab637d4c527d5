"""`monitor evaluate` measures the estimators' errors on labelled images."""

import json
from itertools import starmap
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
from monitor.reporting.class_tables import FEW_CLASSES
from monitor.reporting.tables import MEAN_HEADERS, NOTHING, counted, percent, table
from monitor.sources.item import printable

HEADERS = ("estimator", "estimate", "bias", "mean error", "RMSE", "coverage", "half-width")
COMPARED = ("estimate", "mean error", "coverage")
CLASS_HEADERS = ("class", "images", "true recall", *COMPARED, "true precision", *COMPARED)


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
@click.option("--per-class", is_flag=True, help="Show every class. JSON always has them.")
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
    per_class: bool,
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
    from monitor.evaluation.by_class import compare_classes
    from monitor.windows.scorer import Scorer
    from monitor.windows.window import Window

    loaded = load_bundle(bundle, code)
    scorer = Scorer(loaded, device, precision=precision or "auto")
    panels: dict[str, dict[str, Points]] = {}
    refusal = None if download else "only --download lets `evaluate` fetch it"
    classes = loaded.classifier.architecture.classes
    listed = [list_labelled(folder_of(each, data_root, refusal), classes) for each in folders]
    for folder, files in zip(folders, listed, strict=True):
        name = printable(str(folder))
        measured, images = assessment.score_labelled(scorer, files)
        windows = assessment.shuffled_windows(images, window)
        outcomes = assessment.assess(loaded.calibration, images, windows)
        stream = scorer.score_in_turn(
            Window(scored=[measured[x] for x in rows]) for rows in windows
        )
        results = (each.result for each in stream)
        record = {
            "data": name,
            "images": sum(map(len, windows)),
            "unreadable": len(files.items) - len(images),
            "windows": len(windows),
            "true_accuracy": fmean(images.correct[rows].mean() for rows in windows),
            "estimators": {
                key: vars(assessment.Quality.of(each)) for key, each in outcomes.items()
            },
            **compare_classes(classes, zip(results, map(images.take, windows), strict=True)),
        }
        click.echo(json.dumps(record) if as_json else _as_tables(record, per_class))
        for key, each in outcomes.items():
            panels.setdefault(key, {})[name] = assessment.points(each)
    if plot:
        plot.write_bytes(scatter_png(panels))


def _as_tables(record: dict[str, Any], per_class: bool) -> str:
    rows = [
        (
            *(name, percent(each["estimate"]), f"{100 * each['bias']:+.1f}"),
            *(f"{100 * each[key]:.1f}" for key in ("mae", "rmse")),
            *(f"{each['coverage']:.0%}", f"{100 * each['half_width']:.1f}"),
        )
        for name, each in record["estimators"].items()
    ]
    title = "{data}: true accuracy {true_accuracy:.1%} over {images} images".format(**record)
    title += f" in {counted(record['windows'], 'window')}, {record['unreadable']} unreadable"
    means = zip(MEAN_HEADERS, (record["balanced_accuracy"], record["macro_f1"]), strict=True)
    mean_rows = [(name, *_compared(each)) for name, each in means]
    by_class = "--per-class shows each class's recall and precision."
    if per_class or len(record["classes"]) <= FEW_CLASSES:
        by_class = table(CLASS_HEADERS, starmap(_class_row, record["classes"].items()))
    of_means = table(("over all classes", "true", *COMPARED[:2]), mean_rows)
    return "\n\n".join((title, table(HEADERS, rows), by_class, of_means)) + "\n"


def _class_row(name: str, figures: dict[str, Any]) -> list[object]:
    row: list[object] = [name, figures["true_images"]]
    for each in (figures["recall"], figures["precision"]):
        row += (
            *_compared(each),
            NOTHING if each["coverage"] is None else f"{each['coverage']:.0%}",
        )
    return row


def _compared(figure: dict[str, Any]) -> tuple[str, str, str]:
    error = NOTHING if figure["mae"] is None else f"{100 * figure['mae']:.1f}"
    return percent(figure["true"]), percent(figure["estimate"]), error
