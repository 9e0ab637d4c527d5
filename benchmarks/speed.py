"""Times files to estimate, for our pipeline and a plain PyTorch one, alternating in one run."""

import gc
import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import starmap
from pathlib import Path

import click

from benchmarks.ceiling import decoding_seconds, passes_seconds
from benchmarks.plain import plain_top1
from monitor.bundle.bundle import load_bundle
from monitor.cli import ALLOCATIONS_A_COLLECTION
from monitor.config.settings import WindowSettings
from monitor.inference.lanes import Lanes
from monitor.inference.precision_audit import FIRST_IMAGES
from monitor.reporting.tables import table
from monitor.sources.files import file_item, find_images, list_images
from monitor.windows.measurer import LocalMeasurer
from monitor.windows.scorer import Scorer
from monitor.windows.windower import split_into_windows


def our_top1(scorer: Scorer, folder: Path, limit: int) -> float:
    measured = scorer.measure(starmap(file_item, find_images([folder])[:limit]))
    results = [scorer.score(each).result for each in split_into_windows(measured, WindowSettings())]
    return statistics.mean(
        r.contrastive_accuracy for r in results if r.contrastive_accuracy is not None
    )


def _lanes_of(scorer: Scorer) -> Lanes:
    assert isinstance(scorer.measurer, LocalMeasurer)
    return scorer.measurer.lanes


def race(bundle: Path, folder: Path, limit: int, rounds: int) -> str:
    items = list_images([folder])[:limit]
    starts, scorers = {}, {}
    started = time.perf_counter()
    loaded = load_bundle(bundle)
    starts["plain"] = time.perf_counter() - started
    preprocessing = loaded.classifier.architecture.preprocessing
    decoding = decoding_seconds([item.path for item in items], preprocessing)
    for name in ("contrastive", "fused"):
        started = time.perf_counter()
        scorers[name] = Scorer(loaded, estimator=name)
        # Start-up includes starting the decoders, and auditing the precision on the first images.
        list(scorers[name].measure(items[: 2 * FIRST_IMAGES]))
        starts[name] = starts["plain"] + time.perf_counter() - started
    ceilings = {
        name: decoding + passes_seconds(_lanes_of(each), items, preprocessing)
        for name, each in scorers.items()
    }
    device = _lanes_of(scorers["fused"]).device
    sides: dict[str, Callable[[], float]] = {
        "plain": lambda: plain_top1(loaded.classifier, folder, limit, device),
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
            *(name, f"{len(items) / took:.1f}", f"{median['plain'] / took:.2f}x"),
            f"{len(items) / ceilings[name]:.1f}" if name in ceilings else "",
            f"{ceilings[name] / took:.0%}" if name in ceilings else "",
            *(f"{starts[name]:.1f} s", f"{top1[name]:.3f}", str(scorers.get(name, device))),
        )
        for name, took in median.items()
    ]
    headers = ("pipeline", "images/s", "speed", "ceiling", "of it", "start-up", "top-1", "on")
    return (
        f"{len(items)} images of {statistics.mean(each.size for each in items):,.0f} bytes, "
        f"median of {rounds}\n"
        f"Decoding alone: {len(items) / decoding:.0f} images/s\n{table(headers, rows)}"
    )


@click.command(help=__doc__)
@click.argument("bundle", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--limit", default=10_000, show_default=True, help="Images a round.")
@click.option("--rounds", default=3, show_default=True)
def main(bundle: Path, folder: Path, limit: int, rounds: int) -> None:
    gc.set_threshold(ALLOCATIONS_A_COLLECTION)  # As the command does.
    click.echo(race(bundle, folder, limit, rounds))


if __name__ == "__main__":
    main()
