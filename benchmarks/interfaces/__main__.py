"""Measures the speed of each way into and out of `monitor`, and compares it with its target."""

from pathlib import Path
from typing import Any

import click

from benchmarks.interfaces.bench import Sizes, as_table
from benchmarks.interfaces.parts import PARTS, measure
from benchmarks.scale import EXISTING


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("bundle", type=EXISTING)
@click.argument("folder", type=EXISTING)
@click.option("--part", "parts", type=click.Choice(list(PARTS)), multiple=True, default=list(PARTS))
@click.option("--seconds", default=Sizes.seconds, help="Of scoring in each throughput run.")
@click.option("--streams", default=Sizes.streams)
@click.option("--windows", default=Sizes.windows, help="Windows in the stored history.")
@click.option("--files", default=Sizes.files, help="Scored files in the idle daemon's folder.")
@click.option("--whole-period", is_flag=True, help="Watch the idle daemon through its next scan.")
def main(bundle: Path, folder: Path, parts: tuple[str, ...], **sizes: Any) -> None:
    click.echo(as_table(measure(bundle, folder, parts, Sizes(**sizes))))


if __name__ == "__main__":
    main()
