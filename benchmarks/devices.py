"""Whether the GPU gives the CPU's answers. It fails if it does not."""

import operator
from pathlib import Path

import click
import numpy as np

from monitor.bundle.bundle import load_bundle
from monitor.reporting import table
from monitor.scorer import Scored, Scorer
from monitor.settings import WindowSettings
from monitor.sources.files import list_images
from monitor.windowing import split_into_windows

MIN_AGREEMENT, MAX_GAP = 0.995, 0.005


def _score(scorer: Scorer, folder: Path) -> list[Scored]:
    windows = split_into_windows(scorer.measure(list_images([folder])), WindowSettings())
    return [each for each in map(scorer.score, windows) if each.result.estimates]


@click.command(help=__doc__)
@click.argument("bundle", type=click.Path(exists=True, path_type=Path))
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--device", default="cuda", show_default=True)
@click.option("--estimator", default="fused", show_default=True)
def main(bundle: Path, folders: tuple[Path, ...], device: str, estimator: str) -> None:
    scorers = [Scorer(load_bundle(bundle), name, estimator) for name in ("cpu", device)]
    rows, passed = [], True
    for folder in folders:
        both = [_score(scorer, folder) for scorer in scorers]
        predicted = [[row.predicted for each in side for row in each.images] for side in both]
        means = [np.mean([each.result.estimates[estimator] for each in side]) for side in both]
        agreement, gap = np.mean(list(map(operator.eq, *predicted))), abs(means[0] - means[1])
        passed &= bool(agreement >= MIN_AGREEMENT and gap <= MAX_GAP)
        rows.append((folder.name, len(predicted[0]), f"{agreement:.2%}", f"{100 * gap:.2f}"))
    click.echo(table(("set", "images", "same prediction", "estimates differ by"), rows))
    if not passed:
        raise click.ClickException(f"{device} does not give the CPU's answers")


if __name__ == "__main__":
    main()
