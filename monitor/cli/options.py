"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from monitor.settings import DEFAULT_DATABASE, MAX_WINDOW

Handler = Callable[..., Any]
PATH = click.Path(path_type=Path)


def together(*options: Callable[[Handler], Handler]) -> Callable[[Handler], Handler]:
    def apply(handler: Handler) -> Handler:
        for option in reversed(options):
            handler = option(handler)
        return handler

    return apply


def window(help: str) -> Callable[[Handler], Handler]:
    return click.option("--window", type=click.IntRange(1, MAX_WINDOW), metavar="N", help=help)


paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
bundle = click.option("--bundle", type=PATH, required=True, help="A folder from `monitor train`.")
data = click.option(
    "--data",
    type=PATH,
    required=True,
    metavar="DIR",
    help="Labelled images, one subfolder a class.",
)
device = click.option(
    "--device", metavar="NAME", help="cuda, cuda:N, mps or cpu.  [default: the first present]"
)
estimator = click.option(
    "--estimator", metavar="NAME", help="The estimator to report and alert on."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, not a table.")
database = together(
    click.option("--config", type=PATH, metavar="FILE", help="[default: monitor.toml, if present]"),
    click.option("--db", metavar="URL", help=f"[default: {DEFAULT_DATABASE}]"),
)
stream = together(
    click.option("--bundle", type=PATH, help="A folder from `monitor train`."),
    click.option("--model", metavar="NAME", help="The model's name in results and metrics."),
    click.option("--stream", metavar="NAME", help="The stream's name in results and metrics."),
    window("Images in a window.  [default: 500]"),
    click.option("--window-every", metavar="DURATION", help="Windows by time, as in 5m."),
    click.option("--window-by-folder", is_flag=True, help="One window a subfolder."),
    estimator,
    device,
)
calibration = together(
    click.option(
        "--sets",
        type=click.IntRange(84, 5000),
        help="Synthetic shifted sets to calibrate on.  [default: 200 to 700, by the model's cost]",
    ),
    click.option(
        "--offline", is_flag=True, help="Download nothing; the witness is trained locally."
    ),
    click.option("--seed", type=click.IntRange(0, 2**32), default=0, show_default=True),
    device,
)
