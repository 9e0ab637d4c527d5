"""One of the papers' setups on its original data, which is downloaded: train, calibrate, evaluate.

Further arguments go to `monitor train`, such as `--task rotation` or `--epochs 50`.
"""

import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import click

from monitor.config.settings import MAX_WINDOW

DIGITS, NATURAL = "--shifts digits --backgrounds coco:val", "--shifts natural"
DENSENET = "--backbone densenet40 --epochs 300"


@dataclass(frozen=True)
class Original:
    """One of the papers' setups, as arguments for `train`, `calibrate` and `evaluate`."""

    training: str
    shifts: str
    seed_set: str | None
    """What the synthetic sets are made of. With None, images held out of the training set."""
    targets: str


ORIGINALS: Mapping[str, Original] = {
    "mnist": Original("--data mnist:train", DIGITS, "mnist:test", "svhn:test usps:test"),
    "kmnist": Original("--data kmnist:train", DIGITS, None, "kmnist:test"),
    "fashion-mnist": Original("--data fashion-mnist:train", DIGITS, None, "fashion-mnist:test"),
    "cifar10": Original(
        f"--data cifar10:train {DENSENET}", NATURAL, "cifar10:test", "cifar10.1:v6"
    ),
    "cifar100": Original(f"--data cifar100:train {DENSENET}", NATURAL, None, "cifar100:test"),
    "tiny-imagenet": Original(
        "--data tiny-imagenet:train --backbone resnet50", NATURAL, None, "tiny-imagenet:val"
    ),
    "coco": Original(
        "--data coco:train --backbone resnet50 --size 224",
        NATURAL,
        "coco:val",
        "caltech256:all pascal:test imagenet:val",
    ),
}


def commands(setup: Original, bundle: str, more: Sequence[str]) -> Iterator[list[str]]:
    shifts = setup.shifts.split()
    yield ["train", "--out", bundle, *setup.training.split(), *shifts, *more]
    if setup.seed_set:
        yield ["calibrate", "--bundle", bundle, "--data", setup.seed_set, *shifts]
    # The papers give one estimate a data set.
    whole = ["--window", str(MAX_WINDOW)]
    yield ["evaluate", "--bundle", bundle, "--download", *whole, *setup.targets.split()]


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.argument("setup", type=click.Choice(list(ORIGINALS)))
@click.argument("bundle")
@click.argument("more", nargs=-1, type=click.UNPROCESSED)
def main(setup: str, bundle: str, more: tuple[str, ...]) -> None:
    for arguments in commands(ORIGINALS[setup], bundle, more):
        click.echo(f"$ monitor {shlex.join(arguments)}", err=True)
        if code := subprocess.run([sys.executable, "-m", "monitor", *arguments]).returncode:
            sys.exit(code)


if __name__ == "__main__":
    main()
