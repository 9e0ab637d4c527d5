"""Recipes for the shifted copies of labelled images: our own, and the papers' two."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor

from monitor.common.errors import MonitorError
from monitor.imaging.preprocessing import Pixels
from monitor.imaging.shifts import FAMILIES, apply_shifts, edits
from monitor.imaging.shifts.backgrounds import load_photos, on_photos
from monitor.sources.item import Item

MAX_EXTRA_FAMILIES = 3
COMPOUND_SHARE, COMPOUND_FAMILIES = 0.25, 7
"""The share of shifts that mix many families, and how many families each mixes.

A local witness was trained on our families, and only many at once show where it fails.
"""
MAIN_EDITS = 3
WIDE, DIGITS, NATURAL = "wide", "digits", "natural"
EDITS: Mapping[str, Sequence[Callable[[Tensor, float], Tensor]]] = {
    DIGITS: (
        *(edits.autocontrast, edits.rotation, edits.colour),
        *(edits.brightness, edits.sharpness, edits.translation),
    ),
    NATURAL: (
        *(edits.sharpness, edits.equalize, edits.colour_temperature, edits.solarize),
        *(edits.autocontrast, edits.brightness, edits.rotation),
    ),
}
PRESETS = (WIDE, *EDITS)


@dataclass(frozen=True)
class Shift:
    """One drawn shift: a function that changes images, and a record of what it does."""

    apply: Callable[[Tensor], Tensor]
    amounts: Mapping[str, float]
    """The strength of each family or edit that it applies."""
    families: tuple[str, ...]
    """Its strongest families, the main one first. Validation leaves these out."""


@dataclass(frozen=True)
class Preset:
    """A named recipe for drawing the shifts to calibrate on."""

    name: str = WIDE
    backgrounds: Sequence[Item] = ()
    """Background photos, for the `digits` preset."""

    def __post_init__(self) -> None:
        if self.name not in PRESETS:
            raise MonitorError(f"unknown shifts {self.name!r}; choose from {', '.join(PRESETS)}")
        if self.backgrounds and self.name != DIGITS:
            raise MonitorError(f"--backgrounds is for --shifts {DIGITS}, not {self.name}")

    @property
    def families(self) -> list[str]:
        return list(FAMILIES) if self.name == WIDE else [each.__name__ for each in EDITS[self.name]]

    def draw(self, count: int, random: np.random.Generator, *, compound: bool) -> list[Shift]:
        """Draw `count` shifts. With `compound`, some of the wide ones mix many families."""
        if self.name == WIDE:
            many = round(COMPOUND_SHARE * count) if compound else 0
            plans = [*_in_turns(count - many, random), *_compounds(many, random)]
            return [Shift(partial(apply_shifts, strengths=p), p, tuple(p)) for p in plans]
        if self.name == DIGITS:
            photos = load_photos(self.backgrounds)
            return [_digits(photos, random) for _ in range(count)]
        return [_natural(random) for _ in range(count)]


def _in_turns(count: int, random: np.random.Generator) -> Iterator[dict[str, float]]:
    """Yield strengths by family, the main one first. Families take turns, faint to severe."""
    names = random.permutation(list(FAMILIES)).tolist()
    for index in range(count):
        lead = names[index % len(names)]
        strengths = {lead: (index + 1) / count}
        others = [name for name in names if name != lead]
        for name in random.choice(others, random.integers(MAX_EXTRA_FAMILIES + 1), replace=False):
            strengths[str(name)] = random.uniform(0, strengths[lead])
        yield strengths


def _compounds(count: int, random: np.random.Generator) -> Iterator[dict[str, float]]:
    for _ in range(count):
        names = random.choice(list(FAMILIES), COMPOUND_FAMILIES, replace=False).tolist()
        strengths = np.sort(random.uniform(0.1, 0.7, COMPOUND_FAMILIES))[::-1].tolist()
        yield dict(zip(names, strengths, strict=True))


def _digits(photos: Pixels, random: np.random.Generator) -> Shift:
    """Draw a shift that puts a photo behind each digit, and then applies all six edits."""
    visibility, edited = random.random(), _edited(DIGITS, len(EDITS[DIGITS]), random)
    return Shift(
        lambda images: edited.apply(on_photos(images, photos, visibility)),
        {"background": visibility, **edited.amounts},
        edited.families,
    )


def _natural(random: np.random.Generator) -> Shift:
    """Draw a shift that applies three of the seven edits, and then a crop and a flip."""
    edited = _edited(NATURAL, MAIN_EDITS, random)
    return Shift(
        lambda images: edits.crop_and_flip(edited.apply(images)), edited.amounts, edited.families
    )


def _edited(preset: str, count: int, random: np.random.Generator) -> Shift:
    chosen = [EDITS[preset][at] for at in np.sort(random.permutation(len(EDITS[preset]))[:count])]
    amounts = {edit.__name__: random.uniform(-1, 1) for edit in chosen}

    def apply(images: Tensor) -> Tensor:
        for edit in chosen:
            images = edit(images, amounts[edit.__name__]).clamp(0, 1).contiguous()
        return images

    strongest = sorted(amounts, key=lambda name: -abs(amounts[name]))
    return Shift(apply, amounts, tuple(strongest[:MAIN_EDITS]))
