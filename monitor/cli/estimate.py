"""`monitor estimate` estimates accuracy on image files, and stores nothing."""

import json
from contextlib import ExitStack
from itertools import starmap
from pathlib import Path

import click

from monitor.cli import options
from monitor.common.progress import progress_bar
from monitor.config.settings import MAX_WINDOW, Precision, WindowSettings
from monitor.reporting.tables import (
    WINDOW_HEADERS,
    SafeCsv,
    percent,
    table,
    window_cells,
    window_record,
)
from monitor.sources.files import file_item, find_images

PREDICTION_COLUMNS = (
    "path",
    "predicted",
    "confidence",
    "probability_correct",
    "contrastive_hit",
    "window",
    "error",
)


@click.command("estimate")
@options.bundle
@options.window("Images in a window.  [default: all in one]")
@options.estimator
@options.as_json
@click.option("--predictions", type=options.PATH, metavar="FILE.csv", help="Write a row an image.")
@click.option(
    "--per-class", is_flag=True, help="Add a table by predicted class. JSON always has it."
)
@options.device
@options.precision
@options.paths
def command(
    bundle: Path,
    code: str | None,
    window: int | None,
    estimator: str | None,
    as_json: bool,
    predictions: Path | None,
    per_class: bool,
    device: str | None,
    precision: Precision | None,
    paths: tuple[Path, ...],
) -> None:
    """Estimate accuracy on images and folders, taken in name order. Stores nothing."""
    files = find_images(paths)

    from monitor.bundle.bundle import load_bundle
    from monitor.windows.scorer import Scorer
    from monitor.windows.windower import split_into_windows

    scorer = Scorer(load_bundle(bundle, code), device, estimator, precision=precision or "auto")
    measured = scorer.measure(starmap(file_item, files))
    windows = split_into_windows(measured, WindowSettings(size=window or MAX_WINDOW))
    rows, class_rows = [], []
    with ExitStack() as stack:
        bar = stack.enter_context(progress_bar("Scoring", len(files), "image", delay=2))
        per_image = None
        if predictions:
            file = stack.enter_context(predictions.open("w", encoding="utf-8", newline=""))
            per_image = SafeCsv(file, PREDICTION_COLUMNS)
        for number, scored in enumerate(scorer.score_in_turn(windows), 1):
            result = scored.result
            rows.append((number, result.images, result.unreadable, *window_cells(result)))
            class_rows += [
                (number, name, each["images"], percent(each["estimated_accuracy"]))
                for name, each in result.classes.items()
                if per_class
            ]
            if as_json:
                click.echo(json.dumps({"window": number, **window_record(result)}))
            if per_image:
                for image in scored.images:
                    per_image.write({"path": image.key, "window": number, **image._asdict()})
            bar.update(len(scored.images))
    if not as_json:
        click.echo(table(("window", "images", "unreadable", *WINDOW_HEADERS), rows))
        if class_rows:
            click.echo("\n" + table(("window", "predicted", "images", "estimate"), class_rows))
        click.echo(f"\nReference accuracy: {scorer.reference_accuracy:.1%}")
