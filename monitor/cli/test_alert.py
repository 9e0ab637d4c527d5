"""`monitor test-alert` sends a test alert to each channel."""

import time
from typing import Any

import click

from monitor.cli import options
from monitor.common.errors import MonitorError
from monitor.config.loading import Flags, load_settings


@click.command("test-alert")
@options.config
@options.webhook
@click.option("--channel", metavar="NAME", help="Only this one.  [default: all]")
def command(channel: str | None, **flags: Any) -> None:
    """Send a test alert to each channel. It pages whoever a real one would."""
    from alerts.channels.base import Undelivered
    from alerts.message import compose_test
    from monitor.config.alert_channels import open_channels

    settings = load_settings(Flags(**flags))
    channels = open_channels(settings)
    chosen = [
        each for each in channels if channel in (None, each.name, each.name.partition(":")[2])
    ]
    if not chosen:
        names = ", ".join(each.name for each in channels) or "none"
        raise MonitorError(f"no such channel; those in the config are: {names}")
    failed = 0
    for each in chosen:
        try:
            each.send(compose_test(settings.page_url(settings.listen), time.time()))
            click.echo(f"ok    {each.name}")
        except Undelivered as error:
            click.echo(f"FAIL  {each.name}: {error}")
            failed += 1
    if failed:
        raise MonitorError(f"{failed} of {len(chosen)} channels failed")
