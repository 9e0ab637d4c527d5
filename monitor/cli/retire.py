"""`monitor retire` resolves the alerts of a stream that no longer runs."""

from pathlib import Path

import click

from monitor.cli import options
from monitor.common.errors import MonitorError
from monitor.config.loading import Flags, load_settings
from monitor.reporting.histories import select_histories
from storage.database import Database


@click.command("retire")
@options.database
@click.option("--model", metavar="NAME", help="[default: all]")
@click.option("--stream", metavar="NAME", required=True)
def command(config: Path | None, db: str | None, model: str | None, stream: str) -> None:
    """Resolve the alerts of a stream that no daemon runs any more. Its history stays."""
    from alerts.channels.log import LogChannel
    from alerts.delivery import Courier
    from alerts.transitions import NOT_WATCHED
    from monitor.config.alert_channels import open_channels
    from monitor.daemon.outbox import Outbox

    settings = load_settings(Flags(config=config, db=db))
    channels = [LogChannel(), *open_channels(settings)]
    outbox = Outbox([each.name for each in channels], settings.page_url(settings.listen))
    with Database(settings.db, create=False) as database:
        for history in select_histories(database, model, stream):
            with database.claim(history):
                with database.writing() as connection:
                    outbox.withdraw(connection, history, NOT_WATCHED)
                for courier in (Courier(database, [history.id], each) for each in channels):
                    while courier.deliver_next():
                        pass
                    if courier.pending:
                        raise MonitorError(f"{courier.channel.name} was not told; run this again")
    click.echo(f"Nothing fires on {stream}")
