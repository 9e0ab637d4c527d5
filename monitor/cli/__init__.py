"""The `monitor` command. Handlers import what is heavy, so that `--help` and `status` are quick."""

import sys

import click

from monitor.cli import (
    attach,
    backfill,
    calibrate,
    check,
    demo,
    estimate,
    evaluate,
    export,
    init,
    label,
    retire,
    run,
    sample,
    status,
    test_alert,
    train,
)
from monitor.errors import MonitorError
from monitor.logs import set_up_logging
from storage.database import StorageError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="autoeval-monitor")
def monitor() -> None:
    """Estimate an image classifier's accuracy in production, with no labels."""


for module in (
    *(attach, backfill, calibrate, check, demo, estimate, evaluate, export),
    *(init, label, retire, run, sample, status, test_alert, train),
):
    monitor.add_command(module.command)


def main() -> None:
    set_up_logging()
    try:
        sys.exit(monitor.main(prog_name="monitor", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted", 130)
    except (MonitorError, StorageError, OSError) as error:
        _fail(str(error), 1)


def _fail(message: str, code: int) -> None:
    print("Error:", *message.split(), file=sys.stderr)
    sys.exit(code)
