"""Tables of the correlation between the second task's accuracy and the classifier's."""

from collections.abc import Mapping

import numpy as np

from benchmarks.papers import published
from benchmarks.papers.cells import accuracy_of, points, r_of, score_of, table
from benchmarks.papers.records import PAPERS, WIDE, Point, Record, Records
from benchmarks.papers.runs import (
    BACKBONES,
    CIFAR10,
    CIFAR100,
    KMNIST,
    MNIST,
    SCHEDULES,
    SETUPS,
    TASK_SETUPS,
    TASKS,
)


def headline(records: Records) -> str:
    rows = []
    for setup in SETUPS:
        record = records(setup)
        paper = f"> {published.MIN_R}" if setup in (MNIST, CIFAR10, CIFAR100) else ""
        edit = _outlying_edit(record.sets[PAPERS])[1].replace("_", " ") if record else ""
        figures = (accuracy_of(record), score_of(record), _both_r(record), edit, paper)
        rows.append((setup.name, *figures, r_of(record, WIDE)))
    headers = ("accuracy", "top-1", "r (R)", "R's edit", "the paper's r", "r, wide shifts")
    return table(("", *headers), rows)


def tasks(records: Records) -> str:
    rows = []
    for task in TASKS:
        found = [records(setup, task=task) for setup in TASK_SETUPS]
        paper = published.MIN_ROTATION_R if task == "rotation" else published.MIN_TASK_R
        rows.append((f"`{task}`", *map(_both_r, found), f"> {paper}", score_of(found[0])))
    names = [each.name for each in TASK_SETUPS]
    return table(("r (R)", *names, "the papers' r", "task accuracy, clean MNIST"), rows)


def backbones(records: Records) -> str:
    return _on_cifar10("backbone", {f"`{n}`": records(CIFAR10, backbone=n) for n in BACKBONES})


def schedules(records: Records) -> str:
    return _on_cifar10("epochs", {str(each): records(CIFAR10, epochs=each) for each in SCHEDULES})


def edit_effects(records: Records) -> str:
    """Least squares over the sets: what each edit, at full strength, costs the two accuracies."""
    setups = (MNIST, KMNIST, CIFAR10)
    effects: dict[str, dict[str, str]] = {}
    for setup in setups:
        if not (record := records(setup)):
            continue
        sets = record.sets[PAPERS]
        names = sorted({name for each in sets for name in each.amounts})
        amounts = [[*(abs(each.amounts.get(name, 0)) for name in names), 1] for each in sets]
        slopes = np.linalg.lstsq(amounts, [(each.accuracy, each.score) for each in sets])[0]
        for name, pair in zip(names, slopes, strict=False):
            effects.setdefault(name, {})[setup.name] = " / ".join(points(-each) for each in pair)
    rows = [
        (name.replace("_", " "), *(cells.get(setup.name, "") for setup in setups))
        for name, cells in effects.items()
    ]
    return table(("accuracy / top-1 lost", *(setup.name for setup in setups)), rows)


def _on_cifar10(title: str, found: Mapping[str, Record | None]) -> str:
    rows = [
        (name, accuracy_of(each), score_of(each), _both_r(each), r_of(each, WIDE))
        for name, each in found.items()
    ]
    return table((title, "accuracy", "top-1", "r (R)", "r, wide shifts"), rows)


def _both_r(record: Record | None) -> str:
    return f"{r_of(record)} ({_outlying_edit(record.sets[PAPERS])[0]:.2f})" if record else ""


def _outlying_edit(sets: list[Point]) -> tuple[float, str]:
    """The best multiple correlation when one edit's strength joins the score, and that edit."""
    accuracies = [each.accuracy for each in sets]

    def with_edit(name: str) -> tuple[float, str]:
        inputs = np.array([(each.score, abs(each.amounts.get(name, 0)), 1) for each in sets])
        fitted = inputs @ np.linalg.lstsq(inputs, accuracies)[0]
        return float(np.corrcoef(fitted, accuracies)[0, 1]), name

    return max(map(with_edit, {name for each in sets for name in each.amounts}))
