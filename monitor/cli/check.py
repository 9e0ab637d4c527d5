"""`monitor check` tries a configuration without running it."""

from typing import Any

import click

from monitor.cli import options
from monitor.common.errors import MonitorError
from monitor.config.loading import Flags, load_settings
from storage.database import StorageError


@click.command("check")
@options.database
@options.stream
@options.source
@click.option("--config-only", is_flag=True, help="Load no bundle, and contact nothing.")
def command(config_only: bool, **flags: Any) -> None:
    """Try the config, bundles, device, database and sources. It changes and consumes nothing."""
    from monitor.daemon.preflight import probes

    settings = load_settings(Flags(**flags))
    failed = 0
    for name, probe in probes(settings)[: 1 if config_only else None]:
        try:
            click.echo(f"ok    {name}: {probe()}")
        except (MonitorError, StorageError, OSError) as error:
            click.echo(f"FAIL  {name}: {error}")
            failed += 1
    if failed:
        raise MonitorError(f"{failed} of the checks failed")
