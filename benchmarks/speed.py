"""Files to estimate: ours against the plain pipeline, alternating in one run."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from benchmarks.plain import plain_top1
from monitor.bundle.bundle import load_bundle
from monitor.reporting import table
from monitor.scorer import Scorer
from monitor.settings import WindowSettings
from monitor.sources.files import list_images
from monitor.windowing import split_into_windows


def our_top1(scorer: Scorer, folder: Path, limit: int) -> float:
    measured = scorer.measure(list_images([folder])[:limit])
    results = [scorer.score(each).result for each in split_into_windows(measured, WindowSettings())]
    return statistics.mean(
        r.contrastive_accuracy for r in results if r.contrastive_accuracy is not None
    )


@click.command(help=__doc__)
@click.argument("bundle", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--limit", default=10_000, show_default=True, help="Images a round.")
@click.option("--rounds", default=3, show_default=True)
def main(bundle: Path, folder: Path, limit: int, rounds: int) -> None:
    loaded = load_bundle(bundle)
    scorer = Scorer(loaded, estimator="contrastive")
    paths = [item.path for item in list_images([folder])[:limit]]
    sides: dict[str, Callable[[], float]] = {
        "plain": partial(plain_top1, loaded.classifier, paths, scorer.device),
        "contrastive": partial(our_top1, scorer, folder, limit),
        "fused": partial(our_top1, Scorer(loaded), folder, limit),
    }
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    top1 = {}
    for _ in range(rounds):
        for name, side in sides.items():
            started = time.perf_counter()
            top1[name] = side()
            seconds[name].append(time.perf_counter() - started)
    median = {name: statistics.median(times) for name, times in seconds.items()}
    rows = [
        (name, f"{len(paths) / took:.0f}", f"{median['plain'] / took:.2f}x", f"{top1[name]:.3f}")
        for name, took in median.items()
    ]
    click.echo(f"{len(paths)} images on {scorer.device}, median of {rounds}")
    click.echo(table(("pipeline", "images/s", "speed", "SimCLR top-1"), rows))


if __name__ == "__main__":
    main()
