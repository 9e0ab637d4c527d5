"""The figures of docs/speed.md, from the data sets under DATA.

WORK keeps the bundles and the JPEGs that it makes, so a second run only measures.
"""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks.photos import enlarge
from monitor.bundle.folder import MANIFEST
from monitor.sources.files import list_images

IMAGENET_NAMES = {"elephant": "African elephant", "guitar": "electric guitar", "horse": "sorrel"}
PACS = ("pacs/photo", "pacs/cartoon")


@dataclass(frozen=True)
class Workload:
    """A model whose speed is measured: how to make its bundle, and which images to time it on."""

    making: str
    """The `monitor` command that makes the bundle, without `--data` and `--out`."""
    labelled: Callable[[Path, Path], Path]
    """Returns the folder of labelled images, given DATA and a folder that it may fill."""
    sets: tuple[str, ...]
    """The first is unshifted, and is the one that is timed."""
    images: int
    enlarged_to: tuple[int, int] | None = None


def _linked(source: Path, folder: Path, names: dict[str, str], share: slice) -> Path:
    if not folder.exists():
        for name, new_name in names.items():
            (folder / new_name).mkdir(parents=True)
            for item in list_images([source / name])[share]:
                (folder / new_name / Path(item.path).name).symlink_to(item.path)
    return folder


def _an_eighth_of_cifar(data: Path, folder: Path) -> Path:
    names = {each.name: each.name for each in (data / "cifar10/train").iterdir()}
    return _linked(data / "cifar10/train", folder, names, slice(None, None, 8))


WORKLOADS = {
    "lenet5": Workload(
        "train",
        lambda data, _: data / "digits/mnist-train",
        ("digits/mnist-test", "digits/usps", "digits/svhn", "digits/mnist-m"),
        10_000,
    ),
    "densenet40": Workload(
        "train --backbone densenet40 --epochs 2 --sets 84",
        _an_eighth_of_cifar,
        ("cifar10/test", "cifar10/stl10"),
        1000,
    ),
    "resnet18": Workload(
        "train --init timm:resnet18.a1_in1k --size 224 --epochs 2",
        lambda data, _: data / PACS[0],
        *(PACS, 256, (1920, 1080)),
    ),
    "resnet50": Workload(
        "attach --model hf:microsoft/resnet-50 --sets 84",
        lambda data, folder: _linked(data / PACS[0], folder, IMAGENET_NAMES, slice(36)),
        *(PACS, 192, (500, 375)),
    ),
}
PARTS = ("speed", "same_answer", "teaching", "memory", "interfaces")
COMPARED = {"lenet5": 10_000, "densenet40": 2000, "resnet18": 1000, "resnet50": 500}
TAUGHT = {"lenet5": 10_000, "resnet18": 112}
# What does not depend on the model is measured once, with the lightest.
INTERFACES = {
    "lenet5": ("api", "backfill", "sources", "serving", "commands", "idle"),
    "resnet18": ("api", "backfill", "s3", "sources"),
}


def _run(module: str, *arguments: object) -> bool:
    """Runs a module in a new process, so that its start-up and memory are measured alone."""
    click.echo(f"\n$ python -m {module} {' '.join(map(str, arguments))}")
    return not subprocess.run([sys.executable, "-m", module, *map(str, arguments)]).returncode


def _prepared(name: str, data: Path, work: Path) -> tuple[Path, Path]:
    """The bundle, and the images to time."""
    workload, bundle, images = WORKLOADS[name], work / name, work / f"{name}-images"
    if not (bundle / MANIFEST).exists():
        labelled = workload.labelled(data, work / f"{name}-labelled")
        if not _run("monitor", *workload.making.split(), "--data", labelled, "--out", bundle):
            raise click.ClickException(f"could not make {bundle}")
    if not workload.enlarged_to:
        return bundle, data / workload.sets[0]
    if not images.exists():
        enlarge(data / workload.sets[0], images, workload.enlarged_to, workload.images)
    return bundle, images


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--workload", "names", type=click.Choice(list(WORKLOADS)), multiple=True)
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True)
def main(data: Path, work: Path, names: tuple[str, ...], parts: tuple[str, ...]) -> None:
    passed = []
    for name in names or WORKLOADS:
        workload, (bundle, images) = WORKLOADS[name], _prepared(name, data, work)
        sets = [data / each for each in workload.sets]
        runs: dict[str, tuple[object, ...]] = {
            "speed": (images, "--limit", workload.images),
            "same_answer": (*sets, "--limit", COMPARED[name]),
        }
        if name in TAUGHT:
            runs["teaching"] = (sets[0], "--limit", TAUGHT[name])
            runs["interfaces"] = (images, *(f"--part={each}" for each in INTERFACES[name]))
        if name == "resnet50":
            runs["memory"] = (images,)
        for part in (each for each in parts or PARTS if each in runs):
            passed.append(_run(f"benchmarks.{part}", bundle, *runs[part]))
    if not all(passed):
        raise click.ClickException("a part failed")


if __name__ == "__main__":
    main()
