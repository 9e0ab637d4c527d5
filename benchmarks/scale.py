"""How a backfill scales with the archive's size and with workers."""

import os
import re
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from monitor.backfill.dating import Dating
from monitor.backfill.listing import list_all
from monitor.backfill.run import Backfill
from monitor.bundle.bundle import load_bundle
from monitor.cluster.open_scorer import open_scorer
from monitor.common.urls import redacted
from monitor.config.settings import ModelSettings, Settings, StreamSettings
from monitor.reporting.tables import table
from monitor.sources.archives.containers import Opener
from monitor.sources.files import list_images
from monitor.sources.item import Item
from monitor.windows.scorer import Scorer
from monitor.windows.window import Measured
from storage.database import Database

EXISTING = click.Path(exists=True, path_type=Path)
SHARD = 10_000
Named = tuple[str, str]
"""A name for a copy, and the path of its original."""


@click.group(help=__doc__)
def main() -> None:
    pass


def numbered(source: Path, count: int) -> Iterator[Named]:
    """Names `count` copies of the images in `source`, repeating them as often as needed."""
    paths = islice(cycle(item.path for item in list_images([source])), count)
    return ((f"{number:07}{Path(path).suffix}", path) for number, path in enumerate(paths))


def write_copies(files: Iterable[Named], out: Path) -> Path:
    out.mkdir()
    for name, path in files:
        (out / name).write_bytes(Path(path).read_bytes())
    return out


def write_tar(files: Iterable[Named], out: Path) -> Path:
    with tarfile.open(out, "w", format=tarfile.USTAR_FORMAT, dereference=True) as archive:
        for name, path in files:
            archive.add(path, name)
    return out


def write_archive(source: Path, count: int, out: Path) -> Path:
    """Writes `count` images: half in one flat folder, and half in tar shards."""
    files = numbered(source, count)
    write_copies(islice(files, count // 2), out)
    for start in range(count // 2, count, SHARD):
        write_tar(islice(files, SHARD), out / f"{start}.tar")
    # Flushed now, so that the first timed commits do not wait for these files to be written.
    os.sync()
    return out


def backfill_seconds(url: str, scorer: Scorer, archive: Path | str, thumbnails: int = 0) -> float:
    """Times a backfill within this process, which leaves out the command's start-up."""
    with Database(url) as database:
        started = time.perf_counter()
        backfill = Backfill(database, scorer, "m", "s", StreamSettings(), Dating(), thumbnails)
        (added,) = backfill.run(list_all([str(archive)], Opener(1)))
        if added.left_out:
            raise click.ClickException(f"{database.name} is not empty")
        return time.perf_counter() - started


def run_backfill(*arguments: object) -> tuple[float, int]:
    """Runs `monitor backfill` into a new database. Returns its seconds and peak private MiB."""
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "monitor", "backfill", "--db", f"{folder}/monitor.db"]
        started = time.perf_counter()
        process = subprocess.Popen([*command, *map(str, arguments)], stdout=sys.stderr)
        peak = 0
        # Polled, as the kernel's peak for a child includes this process, which has torch loaded.
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max(peak, *map(int, re.findall(r"RssAnon:\s+(\d+)", status)), 0)
            time.sleep(0.1)
        if process.returncode:
            raise click.ClickException("the backfill failed")
        return time.perf_counter() - started, peak // 1024


@main.command()
@click.argument("bundle", type=EXISTING)
@click.argument("folder", type=EXISTING)
@click.option("--images", default=100_000, show_default=True)
@click.option("--estimator", default="fused", show_default=True)
def size(bundle: Path, folder: Path, images: int, estimator: str) -> None:
    """An archive against one ten times as large."""
    runs = {}
    for count in (images, 10 * images):
        with TemporaryDirectory() as work:
            archive = write_archive(folder, count, Path(work, "archive"))
            runs[count] = run_backfill("--bundle", bundle, "--estimator", estimator, archive)
    first_took, first_peak = runs[images]
    rows = [
        (count, f"{took:.0f}", f"{took / first_took:.2f}x", peak, f"{peak / first_peak:.2f}x")
        for count, (took, peak) in runs.items()
    ]
    click.echo(table(("images", "seconds", "", "peak MiB", ""), rows))


@main.command()
@click.argument("bundle", type=EXISTING)
@click.argument("folder", type=EXISTING)
def workers(bundle: Path, folder: Path) -> None:
    """One Dask worker against two, with one thread each, once they have loaded the bundle."""
    from distributed import LocalCluster

    items, rates = list_images([folder]), {}
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    for count in (1, 2):
        with LocalCluster(n_workers=count, **options) as cluster, TemporaryDirectory() as work:
            settings = Settings(scheduler=(address := cluster.scheduler_address))
            with open_scorer(settings, ModelSettings(bundle=bundle), 60) as scorer:
                list(scorer.measure(items[:128]))
                running = backfill_seconds(f"{work}/m.db", scorer, folder, settings.thumbnails)
            whole = run_backfill("--bundle", bundle, "--scheduler", address, folder)[0]
        rates[count] = len(items) / np.array([running, whole])
    rows = [
        (count, *map("{:.1f} ({:.2f}x)".format, each, each / rates[1]))
        for count, each in rates.items()
    ]
    click.echo(table(("workers", "images/s", "with the command's start"), rows))


@dataclass
class _InstantMeasurer:
    """Stands for a cluster of any size: it hands out measurements that were made beforehand."""

    device = "none"
    made: list[Measured]
    batch_size: int

    def measure(self, items: Iterable[Item]) -> Iterator[Measured]:
        for item, image in zip(items, cycle(self.made)):
            yield replace(image, reading=replace(image.reading, item=item))


@main.command()
@click.argument("bundle", type=EXISTING)
@click.argument("folder", type=EXISTING)
@click.option("--db", "urls", multiple=True, required=True, help="An empty database. Repeatable.")
@click.option("--images", default=20_000, show_default=True)
def coordinator(bundle: Path, folder: Path, urls: tuple[str, ...], images: int) -> None:
    """All of a backfill but the workers' part: listing, sorting, estimates and the database."""
    local = Scorer(load_bundle(bundle))
    made = list(local.measure(list_images([folder])[:500]))
    scorer = Scorer(local.bundle, measurer=_InstantMeasurer(made, local.batch_size))
    with TemporaryDirectory() as work:
        archive = write_archive(folder, images, Path(work, "archive"))
        rows = [
            (redacted(url), f"{images / backfill_seconds(url, scorer, archive):.0f}")
            for url in urls
        ]
    click.echo(table(("database", "images/s"), rows))


if __name__ == "__main__":
    main()
