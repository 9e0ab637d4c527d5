"""Tables of what each setting does, on the digits."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.papers.cells import accuracy_of, points, r_of, table
from benchmarks.papers.records import PAPERS, WIDE, Record, Records, correlation, papers_line, rmse
from benchmarks.papers.runs import (
    ABLATIONS,
    CIFAR10,
    DIGIT_SETUPS,
    GROUP_SIZES,
    MNIST,
    SEEDS,
    TASKS,
    UNSEEN,
)

NAMES = [setup.name for setup in DIGIT_SETUPS]
SET_COUNTS, DRAWS = (10, 25, 50, 100, 200), 200


def settings(records: Records) -> str:
    variants: dict[str, Mapping[str, Any]] = {
        f"defaults, seed {seed}": {"seed": seed} for seed in SEEDS
    }
    rows = []
    for label, changes in (variants | dict(ABLATIONS)).items():
        found = [records(setup, **changes) for setup in DIGIT_SETUPS]
        made = [each for each in found if each]
        means = ["", ""]
        if len(made) == len(found):
            wide = fmean(correlation(each.sets[WIDE]) for each in made)
            means = [f"{wide:.3f}", points(fmean(each.clean.accuracy for each in made))]
        rows.append((label, *map(r_of, found), *means, _real_error(found[0])))
    headers = ("mean r, wide shifts", "mean accuracy", "RMSE, real digits")
    return table(("", *(f"r, {name}" for name in NAMES), *headers), rows)


def task_cost(records: Records) -> str:
    setups = (*DIGIT_SETUPS, CIFAR10)
    rows = [
        (f"`{task}`", *(accuracy_of(records(setup, task=task)) for setup in setups))
        for task in ("none", *TASKS)
    ]
    return table(("accuracy", *(setup.name for setup in setups)), rows)


def set_counts(records: Records) -> str:
    """How r and the error vary with the number of sets, which are drawn with replacement."""
    random, rows = np.random.default_rng(0), []
    for count in SET_COUNTS:
        cells = []
        for record in map(records, DIGIT_SETUPS):
            if not record:
                cells.append("")
                continue
            sets = record.sets[PAPERS]
            draws = [[sets[at] for at in row] for row in random.choice(len(sets), (DRAWS, count))]
            low, high = np.quantile([correlation(each) for each in draws], (0.05, 0.95))
            error = fmean(rmse(papers_line(each), sets) for each in draws)
            cells.append(f"{low:.2f} to {high:.2f}; {points(error)}")
        rows.append((str(count), *cells))
    return table(("sets", *NAMES), rows)


def group_sizes(records: Records) -> str:
    found, rows = [records(setup) for setup in DIGIT_SETUPS], []
    for size in GROUP_SIZES:
        cells = [f"{correlation(each.sets[PAPERS], size):.3f}" if each else "" for each in found]
        rows.append((str(size), *cells, _real_error(records(MNIST), size)))
    return table(("group", *(f"r, {name}" for name in NAMES), "RMSE, real digits"), rows)


def unseen_transforms(records: Records) -> str:
    recipes, rows = (PAPERS, *UNSEEN, WIDE), []
    for setup in DIGIT_SETUPS:
        for task in ("simclr", "rotation"):
            if record := records(setup, task=task):
                line = papers_line(record.sets[PAPERS])
                errors = (points(rmse(line, record.sets[recipe])) for recipe in recipes)
                rows.append((f"{setup.name}, `{task}`", *errors))
    return table(("RMSE", "the fitted sets", *UNSEEN, "wide shifts"), rows)


def _real_error(record: Record | None, group_size: int | None = None) -> str:
    if not record:
        return ""
    return points(rmse(papers_line(record.sets[PAPERS], group_size), record.targets.values()))
