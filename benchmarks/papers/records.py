"""The results of a run, kept as one JSON file, and the statistics computed from them."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from pydantic import BaseModel
from sklearn.linear_model import HuberRegressor

from benchmarks.papers.runs import Run, Setup, run

PAPERS, WIDE = "the papers' recipe", "wide"


class Point(BaseModel):
    """The true accuracy and the second task's score on one set of images."""

    accuracy: float
    score: float
    """Contrastive top-1, or the rotation head's accuracy."""
    amounts: dict[str, float] = {}
    by_group_size: dict[int, float] = {}
    estimates: dict[str, float] = {}

    def score_at(self, group_size: int | None) -> float:
        return self.by_group_size[group_size] if group_size else self.score


Line = Callable[[Point], float]


class Record(BaseModel):
    """The results of one run: a point for the clean set, each synthetic set and each target."""

    device: str
    seconds: float
    clean: Point
    sets: dict[str, list[Point]]
    """The synthetic sets, by the name of the recipe that shifted them."""
    targets: dict[str, Point]


def record_path(work: Path, run: Run) -> Path:
    return work / f"{run.name.replace(' ', '+')}.json"


def correlation(points: list[Point], group_size: int | None = None) -> float:
    scores = [each.score_at(group_size) for each in points]
    return float(np.corrcoef(scores, [each.accuracy for each in points])[0, 1])


def papers_line(points: list[Point], group_size: int | None = None) -> Line:
    """Fits the papers' regression: Huber, with a free intercept. The product's has none."""
    scores = [[each.score_at(group_size)] for each in points]
    fit = HuberRegressor(alpha=0, max_iter=1000).fit(scores, [each.accuracy for each in points])
    return lambda point: float(
        np.clip(fit.intercept_ + fit.coef_[0] * point.score_at(group_size), 0, 1)
    )


def rmse(estimate: Line, points: Iterable[Point]) -> float:
    return math.sqrt(fmean((estimate(each) - each.accuracy) ** 2 for each in points))


class Records:
    """Looks up the records in a work folder, by setup and changes to its recipe."""

    def __init__(self, work: Path) -> None:
        self._work = work

    def __call__(self, setup: Setup, **changes: Any) -> Record | None:
        """None for a run that has not been made."""
        path = record_path(self._work, run(setup, **changes))
        return Record.model_validate_json(path.read_bytes()) if path.exists() else None
