"""`monitor run` starts the daemon."""

from typing import Any

import click

from monitor.cli import options
from monitor.config.loading import Flags, load_settings


@click.command("run")
@options.database
@options.stream
@options.source
@click.option("--window-timeout", metavar="DURATION", help="Close a short window.  [default: 15m]")
@click.option(
    "--accuracy-below", metavar="RATIO", help="Also alert under this accuracy, as in 0.8."
)
@options.webhook
def command(**flags: Any) -> None:
    """Take in images, estimate accuracy, serve /metrics, and alert."""
    from monitor.daemon.service import Daemon

    given = Flags(**flags)
    Daemon(lambda: load_settings(given), given.daemon_name).run()
