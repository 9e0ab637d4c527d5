"""The `monitor` command, with one module for each subcommand.

A new subcommand is a module here that defines `command`, and a name in `COMMANDS`. Import what is
heavy inside the handler, so that `--help` and `status` stay quick.
"""

import gc
import resource
import sys
from contextlib import suppress
from importlib import import_module

import click

from monitor.common.errors import MonitorError, presentable
from monitor.common.logs import set_up_logging
from storage.database import StorageError

COMMANDS = (
    *("attach", "backfill", "calibrate", "check", "demo", "estimate", "evaluate", "export"),
    *("init", "label", "retire", "run", "sample", "status", "test-alert", "train"),
)
ALLOCATIONS_A_COLLECTION = 10_000
"""The garbage collector's threshold. At the default it rescans all imports again and again."""


class _LazyGroup(click.Group):
    """Imports only the command that is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # A mistyped name loads them all, so that click can suggest the nearest.
        for name in [cmd_name] if cmd_name in COMMANDS else COMMANDS:
            self.add_command(import_module(f"{__name__}.{name.replace('-', '_')}").command)
        return super().get_command(ctx, cmd_name)


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="autoeval-monitor")
def monitor() -> None:
    """Estimate an image classifier's accuracy in production, with no labels."""


def main() -> None:
    gc.set_threshold(ALLOCATIONS_A_COLLECTION)
    set_up_logging()
    _allow_many_files()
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
    finally:
        # Python would take a tenth of a second to collect what the exit is about to free.
        gc.freeze()


def _allow_many_files() -> None:
    """Raises the limit on open files, usually 1,024, since Redis streams and cameras need some."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 10_240)), hard))


def _fail(message: str, code: int) -> None:
    print("Error:", presentable(" ".join(message.split())), file=sys.stderr)
    sys.exit(code)
