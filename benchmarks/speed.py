"""Files to estimate: ours against the plain pipeline, alternating in one run."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from benchmarks.ceiling import decoding_seconds, passes_seconds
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
    loaded, items = load_bundle(bundle), list_images([folder])[:limit]
    preprocessing = loaded.classifier.architecture.preprocessing
    decoding = decoding_seconds(items, preprocessing)
    scorers = {name: Scorer(loaded, estimator=name) for name in ("contrastive", "fused")}
    ceilings = {
        name: decoding + passes_seconds(each.passes, items, preprocessing, each.batch_size)
        for name, each in scorers.items()
    }
    device = scorers["fused"].device
    sides: dict[str, Callable[[], float]] = {
        "plain": partial(plain_top1, loaded.classifier, [item.path for item in items], device),
        **{name: partial(our_top1, each, folder, limit) for name, each in scorers.items()},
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
        (
            *(name, f"{len(items) / took:.0f}", f"{median['plain'] / took:.2f}x"),
            *(f"{ceilings[name] / took:.0%}" if name in ceilings else "", f"{top1[name]:.3f}"),
        )
        for name, took in median.items()
    ]
    click.echo(f"{len(items)} images on {device}, median of {rounds}")
    click.echo(f"Decoding alone: {len(items) / decoding:.0f} images/s")
    click.echo(table(("pipeline", "images/s", "speed", "of the ceiling", "SimCLR top-1"), rows))


if __name__ == "__main__":
    main()
