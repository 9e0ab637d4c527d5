"""Checks that the default precision on the best device gives the answers of fp32 on the CPU.

It exits with an error if they differ by more than the bounds.
"""

import operator
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from monitor.bundle.bundle import load_bundle
from monitor.config.settings import WindowSettings
from monitor.reporting.tables import table
from monitor.sources.files import list_images
from monitor.windows.scorer import Scored, Scorer
from monitor.windows.windower import split_into_windows

MIN_AGREEMENT, MAX_GAP = 0.995, 0.005
ESTIMATORS = ("fused", "contrastive")


def _score(scorer: Scorer, folder: Path, limit: int | None) -> list[Scored]:
    items = list_images([folder])
    drawn = [items[row] for row in np.random.default_rng(0).permutation(len(items))[:limit]]
    windows = split_into_windows(scorer.measure(drawn), WindowSettings())
    return [each for each in map(scorer.score, windows) if each.result.estimates]


def _mean(windows: Sequence[Scored], estimator: str) -> float:
    results = [each.result for each in windows]
    figures = [each.estimates[estimator] for each in results]
    return float(np.average(figures, weights=[each.images for each in results]))


def compare(bundle: Path, folders: Sequence[Path], limit: int | None) -> tuple[str, bool]:
    """Returns a table of the differences, and whether all of them are within bounds."""
    loaded = load_bundle(bundle)
    scorers = Scorer(loaded, "cpu", precision="fp32"), Scorer(loaded)
    rows, within = [], []
    for folder in folders:
        plain, ours = both = [_score(scorer, folder, limit) for scorer in scorers]
        predicted = [[row.predicted for each in side for row in each.images] for side in both]
        agreement = np.mean(list(map(operator.eq, *predicted)))
        reported = [name for name in ESTIMATORS if name in plain[0].result.estimates]
        gaps = {name: _mean(ours, name) - _mean(plain, name) for name in reported}
        within.append(agreement >= MIN_AGREEMENT and max(map(abs, gaps.values())) <= MAX_GAP)
        cells = (f"{100 * gaps[name]:+.2f}" if name in gaps else "" for name in ESTIMATORS)
        rows.append((folder.name, len(predicted[0]), f"{agreement:.2%}", *cells, str(scorers[1])))
    return table(("set", "images", "same prediction", *ESTIMATORS, "on"), rows), all(within)


@click.command(help=__doc__)
@click.argument("bundle", type=click.Path(exists=True, path_type=Path))
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--limit", type=int, help="Images from each folder.")
def main(bundle: Path, folders: tuple[Path, ...], limit: int | None) -> None:
    text, passed = compare(bundle, folders, limit)
    click.echo(text)
    if not passed:
        raise click.ClickException("the answers are not those of plain fp32")


if __name__ == "__main__":
    main()
