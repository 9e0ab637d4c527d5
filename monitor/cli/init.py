"""`monitor init` writes a commented configuration file."""

import json
from importlib.resources import files
from pathlib import Path
from string import Template

import click

from monitor.cli import options
from monitor.common.errors import MonitorError
from monitor.config.loading import DEFAULT_CONFIG


@click.command("init")
@click.option(
    "--config", type=options.PATH, default=DEFAULT_CONFIG, metavar="FILE", show_default=True
)
@click.option("--bundle", type=options.PATH, help=options.BUNDLE_HELP)
@click.option("--watch", type=options.PATH, metavar="DIR", help="The folder that images land in.")
def command(config: Path, bundle: Path | None, watch: Path | None) -> None:
    """Write a commented config. It never replaces one."""
    values = {"bundle": _quoted(bundle, "bundle"), "watch": _quoted(watch, "incoming")}
    template = Template(files("monitor.config").joinpath("template.toml").read_text("utf-8"))
    try:
        # Not readable by everyone, since the file will hold passwords.
        config.touch(0o640, exist_ok=False)
    except FileExistsError as error:
        raise MonitorError(f"{config} exists already; name another with --config") from error
    config.write_text(template.substitute(values), "utf-8")
    click.echo(f"Wrote {config}. Edit it, then run `monitor check`.")


def _quoted(path: Path | None, default: str) -> str:
    """The path as a TOML string, which JSON's quoting also gives."""
    return json.dumps(str(path.absolute()) if path else default, ensure_ascii=False)
