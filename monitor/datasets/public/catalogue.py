"""Lists the public data sets, and turns a name such as `mnist:train` into a labelled folder."""

import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path

from monitor.common.errors import MonitorError, explained
from monitor.datasets.public.base import Published
from monitor.datasets.public.object_crops import COCO, PASCAL
from monitor.datasets.public.object_photos import CALTECH, IMAGENET
from monitor.datasets.public.small_images import CIFAR10_1, from_torchvision
from monitor.datasets.public.tiny_imagenet import TINY_IMAGENET

log = logging.getLogger(__name__)

DATA_SETS: Mapping[str, Published] = {
    "mnist": from_torchvision("MNIST", digits=True),
    "kmnist": from_torchvision("KMNIST"),
    "fashion-mnist": from_torchvision("FashionMNIST"),
    "usps": from_torchvision("USPS", digits=True),
    "svhn": from_torchvision("SVHN", digits=True),
    "cifar10": from_torchvision("CIFAR10"),
    "cifar100": from_torchvision("CIFAR100"),
    "cifar10.1": CIFAR10_1,
    "tiny-imagenet": TINY_IMAGENET,
    "coco": COCO,
    "pascal": PASCAL,
    "caltech256": CALTECH,
    "imagenet": IMAGENET,
}


def folder_of(data: Path, root: Path | None, refusal: str | None) -> Path:
    """Return the folder of the data set that `data` names, or else `data` itself.

    A missing data set is downloaded, unless `refusal` gives a reason not to.
    """
    name, colon, split = str(data).lower().partition(":")
    if data.exists() or len(data.parts) != 1 or not (colon or name in DATA_SETS):
        return data
    if name not in DATA_SETS:
        raise MonitorError(f"{data} is no folder, nor one of the data sets {', '.join(DATA_SETS)}")
    published = DATA_SETS[name]
    # The split is required, so that a missing folder called `mnist` does not start a download.
    if split not in published.splits:
        choices = " or ".join(f"{name}:{each}" for each in published.splits)
        raise MonitorError(f"no such folder: {data}; for the public data set, write {choices}")
    root = root or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "monitor")
    folder = root / "by-class" / f"{name}-{split}"
    if folder.is_dir():
        return folder
    with explained(f"cannot read {data} from {root}"):
        try:
            return _write_classes(published, root, split, folder)
        except FileNotFoundError as error:
            missing = f"{data} is not in {root} ({error})"
        if not published.download:
            raise MonitorError(f"{missing}; its terms forbid a download, so put your copy there")
        if refusal:
            raise MonitorError(f"{missing}, and {refusal}")
        log.info("Downloading %s from its publisher, to %s", data, root)
        with explained(f"cannot download {data}"), redirect_stdout(sys.stderr):
            published.download(root, split)
        return _write_classes(published, root, split, folder)


def _write_classes(published: Published, root: Path, split: str, folder: Path) -> Path:
    """Write a split with one subfolder a class. The folder appears whole or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        unfinished = Path(scratch, folder.name)
        for index, (name, image) in enumerate(published.read(root, split)):
            if not index:
                log.info("Writing %s, with one subfolder a class", folder)
            path = unfinished / name / f"{index:07}"
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(image, Path):
                shutil.copyfile(image, path.with_suffix(image.suffix))
            else:
                image.save(path.with_suffix(published.suffix), quality=95)
        if not unfinished.exists():
            raise FileNotFoundError("none of its classes has an image")
        if not folder.exists():
            unfinished.rename(folder)
    return folder
