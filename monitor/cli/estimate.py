"""`monitor estimate` estimates accuracy on image files, and stores nothing."""

import json
from contextlib import ExitStack
from itertools import starmap
from pathlib import Path

import click

from monitor.cli import options
from monitor.common.progress import progress_bar
from monitor.config.settings import MAX_WINDOW, Precision, WindowSettings
from monitor.reporting.estimate_tables import EstimateTables
from monitor.reporting.tables import SafeCsv, window_record
from monitor.sources.files import file_item, find_images

PREDICTION_COLUMNS = (
    "path",
    "predicted",
    "confidence",
    "probability_correct",
    "contrastive_hit",
    "window",
    "error",
    "other_class",
    "other_probability",
)


@click.command("estimate")
@options.bundle
@options.window("Images in a window.  [default: all in one]")
@options.estimator
@options.as_json
@click.option("--predictions", type=options.PATH, metavar="FILE.csv", help="Write a row an image.")
@click.option(
    "--per-class", is_flag=True, help="Show every class in every window. JSON always has them."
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
    mix_is_given = bool(scorer.bundle.calibration.summary.mix)
    tables = EstimateTables(scorer.facts.classes, per_class=per_class, mix_is_given=mix_is_given)
    with ExitStack() as stack:
        bar = stack.enter_context(progress_bar("Scoring", len(files), "image", delay=2))
        per_image = None
        if predictions:
            file = stack.enter_context(predictions.open("w", encoding="utf-8", newline=""))
            per_image = SafeCsv(file, PREDICTION_COLUMNS)
        for number, scored in enumerate(scorer.score_in_turn(windows), 1):
            if as_json:
                click.echo(json.dumps({"window": number, **window_record(scored.result)}))
            else:
                tables.add(number, scored.result, learnt=scored.learnt)
            if per_image:
                for image in scored.images:
                    per_image.write({"path": image.key, "window": number, **image._asdict()})
            bar.update(len(scored.images))
    if not as_json:
        click.echo(str(tables))
