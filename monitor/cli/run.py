"""`monitor run`"""

from typing import Any

import click

from monitor.cli import options
from monitor.config import Flags, load_settings


@click.command("run")
@options.database
@options.stream
@click.option("--watch", type=options.PATH, metavar="DIR", help="The folder that images land in.")
@click.option("--http", is_flag=True, help="Take images that are posted to the daemon.")
@click.option("--listen", metavar="HOST:PORT", help="[default: 127.0.0.1:9753]")
@click.option("--window-timeout", metavar="DURATION", help="Close a short window.  [default: 15m]")
@click.option(
    "--accuracy-below", metavar="RATIO", help="Also alert under this accuracy, as in 0.8."
)
@click.option("--webhook", metavar="URL", help="POST alerts here, as JSON.")
def command(**flags: Any) -> None:
    """Take in images, estimate accuracy, serve /metrics, and alert."""
    settings = load_settings(Flags(**flags))

    from monitor.daemon.service import Daemon

    Daemon(settings).run()
