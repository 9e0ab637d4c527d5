"""Labelled windows to fit on: clean ones, and ones under synthetic shifts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from monitor.dataset import Dataset, Indices
from monitor.imaging.ops import to_images, to_pixels
from monitor.imaging.shifts import FAMILIES, apply_shifts
from monitor.models.device import batch_size_for
from monitor.scoring.passes import Passes
from monitor.scoring.signals import Signals

MAX_EXTRA_FAMILIES = 2


@dataclass(frozen=True)
class Plan:
    rows: Indices
    strengths: Mapping[str, float]
    """By shift family, the main one first."""


def plan_shifted(
    images: int, sets: int, set_size: int, random: np.random.Generator
) -> Iterator[Plan]:
    """Each family leads as many sets as any other, from faint to severe."""
    names = list(FAMILIES)
    for index in range(sets):
        lead = names[index % len(names)]
        others = [name for name in names if name != lead]
        strengths = {lead: (index + 1) / sets}
        for name in random.choice(others, random.integers(MAX_EXTRA_FAMILIES + 1), replace=False):
            strengths[str(name)] = random.uniform(0, strengths[lead])
        yield Plan(random.choice(images, set_size, replace=False), strengths)


def score_plan(plan: Plan, data: Dataset, passes: Passes, salt: int = 0) -> Signals:
    step = batch_size_for(passes.device, data.store.shape[1])
    parts = []
    for start in range(0, len(plan.rows), step):
        pixels = data.pixels(plan.rows[start : start + step])
        if plan.strengths:
            pixels = to_pixels(apply_shifts(to_images(pixels, passes.device), plan.strengths))
        parts.append(passes(pixels, salt))
    return Signals.join(parts)
