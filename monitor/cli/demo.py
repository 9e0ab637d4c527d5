"""`monitor demo` shows an alert firing and resolving, on bundled digits."""

import signal
import tempfile
from pathlib import Path

import click

from monitor.cli import options
from monitor.common.errors import MonitorError


@click.command("demo")
@click.option(
    "--keep", type=options.PATH, metavar="DIR", help="Work in this new folder, and keep it."
)
def command(keep: Path | None) -> None:
    """Train on bundled digits, run the daemon, and watch an alert fire and resolve. Offline."""
    if keep and keep.exists() and any(keep.iterdir()):
        raise MonitorError(f"{keep} is not empty; choose another folder")

    from monitor.demo.story import run_demo

    # Unwind as for Ctrl-C, so that the daemon does not outlive the demo.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="monitor-demo-") as scratch:
        run_demo((keep or Path(scratch)).absolute())
