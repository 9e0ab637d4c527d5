"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from monitor.cli.numbers import Numbers
from monitor.config.settings import DEFAULT_DATABASE, MAX_WINDOW

Handler = Callable[..., Any]
PATH = click.Path(path_type=Path)
BUNDLE_HELP = "A folder from `monitor attach` or `train`."


def together(*options: Callable[[Handler], Handler]) -> Callable[[Handler], Handler]:
    def apply(handler: Handler) -> Handler:
        for option in reversed(options):
            handler = option(handler)
        return handler

    return apply


def window(help: str) -> Callable[[Handler], Handler]:
    return click.option("--window", type=click.IntRange(1, MAX_WINDOW), metavar="N", help=help)


paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
code = click.option(
    "--code", metavar="SPEC", help="The model, for a bundle that needs its code. This runs it."
)
bundle = together(click.option("--bundle", type=PATH, required=True, help=BUNDLE_HELP), code)
out = click.option("--out", type=PATH, required=True, metavar="BUNDLE", help="Folder to write.")
data = together(
    click.option(
        "--data",
        type=PATH,
        required=True,
        metavar="DIR",
        help="Labelled images: a subfolder a class, a CSV of path and label, or as in mnist:train.",
    ),
    click.option(
        "--labels", type=PATH, metavar="FILE.csv", help="A CSV whose paths start at --data."
    ),
)
loading = together(
    click.option("--weights", type=PATH, metavar="FILE", help="A checkpoint or safetensors file."),
    click.option(
        "--trust-code", is_flag=True, help="Allow a function, TorchScript, export or full pickle."
    ),
)
inputs = together(
    click.option("--size", type=Numbers(int), metavar="N|HxW", help="The model's input."),
    click.option(
        "--resize",
        type=Numbers(int),
        metavar="N|HxW",
        help="Resize the shorter side to this, then crop the centre. Without it, --size stretches.",
    ),
    click.option(
        "--interpolation",
        type=click.Choice(["bilinear", "bicubic", "nearest", "lanczos"], case_sensitive=False),
    ),
    click.option(
        "--channels",
        "--channel-order",
        type=click.Choice(["rgb", "bgr", "grey"], case_sensitive=False),
    ),
    click.option("--mean", type=Numbers(float), metavar="A,B,C", help="Subtracted, by channel."),
    click.option("--std", type=Numbers(float), metavar="A,B,C", help="Divided by, by channel."),
    click.option("--scale", type=click.Choice([1, 255]), help="White, before --mean and --std."),
    click.option(
        "--exif-orientation/--no-exif-orientation",
        default=True,
        help="Turn images upright.  [default]",
    ),
)
device = click.option(
    "--device", metavar="NAME", help="cuda, cuda:N, mps or cpu.  [default: the first present]"
)
precision = click.option(
    "--precision",
    type=click.Choice(["auto", "fp32"], case_sensitive=False),
    envvar="MONITOR_PRECISION",
    help="fp32 is plain PyTorch.  [default: auto, the fastest that gives the same answers]",
)
estimator = click.option(
    "--estimator", metavar="NAME", help="The estimator to report and alert on."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, not a table.")
config = click.option(
    "--config", type=PATH, metavar="FILE", help="[default: monitor.toml, if present]"
)
database = together(
    config, click.option("--db", metavar="URL", help=f"[default: {DEFAULT_DATABASE}]")
)
webhook = click.option("--webhook", metavar="URL", help="POST alerts here, as JSON.")
source = together(
    click.option("--watch", type=PATH, metavar="DIR", help="The folder that images land in."),
    click.option("--http", is_flag=True, help="Take images that are posted to the daemon."),
    click.option("--listen", metavar="HOST:PORT", help="[default: 127.0.0.1:9753]"),
)
history = together(
    click.option("--model", metavar="NAME", help="[default: all]"),
    click.option("--stream", metavar="NAME", help="[default: all]"),
)
time_range = together(
    click.option("--since", metavar="TIME", help="From this time on, as in 2026-09-01 or 7d."),
    click.option("--until", metavar="TIME", help="Before this time."),
    click.option(
        "--timezone", metavar="ZONE", help="For times that have none, as in Europe/Paris."
    ),
)
stream = together(
    click.option("--bundle", type=PATH, help=BUNDLE_HELP),
    code,
    click.option("--model", metavar="NAME", help="The model's name in results and metrics."),
    click.option("--stream", metavar="NAME", help="The stream's name in results and metrics."),
    window("Images in a window.  [default: 500]"),
    click.option("--window-every", metavar="DURATION", help="Windows by time, as in 5m."),
    click.option("--window-by-folder", is_flag=True, help="One window a subfolder."),
    click.option("--subfolders", is_flag=True, help="Each subfolder is a stream of its name."),
    click.option("--sample", metavar="RATIO", help="Score only this share, as in 0.1."),
    click.option("--log-format", type=click.Choice(["plain", "json"], case_sensitive=False)),
    click.option("--scheduler", metavar="ADDRESS", help="Score on this Dask cluster."),
    estimator,
    device,
    precision,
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
