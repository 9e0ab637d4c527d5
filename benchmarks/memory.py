"""Peak memory of `monitor estimate` and its decoders, in small windows and in one large one."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import click
import psutil

from monitor.config.settings import MAX_WINDOW
from monitor.reporting.tables import table

SMALL_WINDOW = 50


def peaks(bundle: Path, folder: Path, window: int) -> tuple[int, int]:
    """Returns the peak resident bytes, and the peak without shared pages such as libraries'."""
    arguments = ("estimate", "--bundle", bundle, "--window", window, folder)
    command = [sys.executable, "-m", "monitor", *map(str, arguments)]
    resident = private = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                # A child that has not yet started its own program shows its parent's memory.
                children = [each for each in process.children() if each.cmdline() != command]
                sizes = [each.memory_info() for each in (process, *children)]
                resident = max(resident, sum(each.rss for each in sizes))
                private = max(private, sum(each.rss - each.shared for each in sizes))
            time.sleep(0.05)
    if process.returncode:
        raise click.ClickException("monitor estimate failed")
    return resident, private


def measure(bundle: Path, folder: Path) -> str:
    rows = [
        (name, *(f"{each / 1e9:.2f} GB" for each in peaks(bundle, folder, window)))
        for name, window in ((f"of {SMALL_WINDOW}", SMALL_WINDOW), ("one for all", MAX_WINDOW))
    ]
    return table(("windows", "resident", "private"), rows)


@click.command(help=__doc__)
@click.argument("bundle", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
def main(bundle: Path, folder: Path) -> None:
    click.echo(measure(bundle, folder))


if __name__ == "__main__":
    main()
