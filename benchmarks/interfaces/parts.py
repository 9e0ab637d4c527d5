"""Lists the parts of the interfaces benchmark by name, and runs them."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import click

from benchmarks.interfaces import commands, idle, serving, throughput
from benchmarks.interfaces.bench import Bench, Figure, Sizes

PARTS: dict[str, Callable[[Bench], Iterable[Figure]]] = {
    "api": throughput.api,
    "backfill": throughput.backfill,
    "s3": throughput.s3,
    "sources": throughput.sources,
    "serving": serving.figures,
    "commands": commands.figures,
    "idle": idle.figures,
}


def measure(
    bundle: Path, folder: Path, parts: Iterable[str] = PARTS, sizes: Sizes | None = None
) -> list[Figure]:
    """Works in TMPDIR, which should be on a disk like the one that the daemon would use."""
    figures = []
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(bundle.absolute(), folder, Path(work), sizes or Sizes())
        for part in parts:
            for figure in PARTS[part](bench):
                click.echo(f"{figure.name}: {figure.measured}", err=True)
                figures.append(figure)
    return figures
