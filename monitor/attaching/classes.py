"""Works out which class each of a model's outputs stands for."""

import re
from collections.abc import Sequence

import numpy as np

from monitor.common.errors import MonitorError, some
from monitor.datasets.class_names import folded, made_distinct, match_names
from monitor.datasets.decoded import Indices
from monitor.datasets.labelled import LabelledFiles


def name_outputs(
    files: LabelledFiles,
    count: int,
    given: Sequence[str] | None,
    metadata: Sequence[str],
    predictions: tuple[Indices, Indices],
) -> list[str]:
    """Return the class name of each of the model's `count` outputs.

    `predictions` are some rows of `files`, and the model's answer for each. They choose between the
    possible orders of the labels.
    """
    if given is not None:
        if len(given) != count:
            raise MonitorError(
                f"the model has {count} classes, and --classes names {len(given)}: {some(given)}"
            )
        return made_distinct(given)
    published = made_distinct(metadata) if len(metadata) == count else []
    if len(match_names(files.classes, published)) == len(files.classes):
        return published
    if orders := _orders(files.classes, count):
        rows, predicted = predictions
        return max(
            orders,
            key=lambda order: np.sum(np.array(files.matched_to(order).labels)[rows] == predicted),
        )
    if published:
        return published
    raise MonitorError(
        f"the model has {count} classes and no names for them, and {files.root} has "
        f"{len(files.classes)}; pass --classes FILE, with one name a line in the model's order"
    )


def _orders(names: Sequence[str], count: int) -> list[list[str]]:
    """Return the orders that a training script may have given the names, torchvision's first."""
    if len(names) > count:
        names = list({folded(name): name for name in reversed(names)}.values())
    if len(names) == count:
        return [sorted(names), sorted(names, key=folded), sorted(names, key=_by_number)]
    if all(name.isdecimal() and int(name) < count for name in names):
        return [[str(index) for index in range(count)]]
    return []


def _by_number(name: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
