"""Corrects the estimates for all images with a sample's labels (prediction-powered inference)."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vector = NDArray[Any]

Z = NormalDist().inv_cdf(0.95)
RIDGE = 0.1
"""Keeps the estimator's weight near 0 while the sample's chances are too alike to test it."""


class Figure(NamedTuple):
    """A share with its 90% interval, or an array of each. With no labels it is NaN, from 0 to 1."""

    value: Any
    lower: Any
    upper: Any


class Groups(NamedTuple):
    """Sets of images, each with a share to be found. Every field has one entry for each set."""

    sampled: Vector
    population: Vector
    total_chance: Vector
    """The sum of the estimator's chances over the set's whole population."""


def wilson(share: ArrayLike, size: ArrayLike, z: float = Z) -> Figure:
    share, size = np.asarray(share, float), np.asarray(size, float)
    known = np.where(size > 0, share, 0)
    weight = z**2 / np.where(size > 0, size, 1)
    centre = (known + weight / 2) / (1 + weight)
    half = np.sqrt(weight * known * (1 - known) + weight**2 / 4) / (1 + weight)
    return Figure(
        np.where(size > 0, share, np.nan),
        np.where(size > 0, (centre - half).clip(0, known), 0),
        np.where(size > 0, (centre + half).clip(known, 1), 1),
    )


def ratio(part: ArrayLike, whole: ArrayLike, otherwise: float = 0) -> Vector:
    part, whole = np.broadcast_arrays(part, whole)
    return np.asarray(
        np.divide(part, whole, out=np.full(part.shape, otherwise, float), where=whole > 0)
    )


def worth(sampled: Vector, seen: Vector | float) -> Vector:
    """How many independent draws a sample is worth, given the share of its set that it saw."""
    return np.where(sampled > 0, ratio(sampled, 1 - seen, np.inf), 0)


def combine(right: ArrayLike, chances: ArrayLike, mean_chance: float, population: int) -> Figure:
    """The population's accuracy. `chances` are the sample's, and `mean_chance` is over all."""
    hits = np.asarray(right, float)
    whole = Groups(*np.array([[len(hits)], [population], [mean_chance * population]]))
    found = combine_groups(whole, np.zeros(len(hits), int), hits, np.asarray(chances, float))
    return Figure(*(each.item() for each in found))


def combine_groups(groups: Groups, group: Vector, hits: Vector, chances: Vector) -> Figure:
    """Each group's share of hits, from its sampled images and the estimator's chances of a hit.

    An image that is no hit and has no chance need not be listed. The result holds however wrong
    the estimator is: chances that predict nothing get no weight.
    """
    count, sampled = len(groups.sampled), groups.sampled
    # One more entry in each group stands for all of its unlisted images.
    repeats = np.append(np.ones(len(group)), sampled - np.bincount(group, minlength=count))
    group = np.append(group, np.arange(count))
    hits, chances = np.append(hits, np.zeros(count)), np.append(chances, np.zeros(count))

    def total(values: Vector) -> Vector:
        return np.bincount(group, repeats * values, count)

    def scatter(values: Vector) -> Vector:
        return total((values - ratio(total(values), sampled)[group]) ** 2)

    terms = np.array([np.ones(len(group)), chances, hits, chances**2, chances * hits])
    sums = np.array([total(each)[group] for each in terms])
    # A weight fitted to an image's own label is biased where hits are few, so it is left out.
    # That bias fades as the sample nears the whole group.
    seen = ratio(sampled, groups.population)[group]
    weights = (1 - seen) * _slope(*sums - terms) + seen * _slope(*sums)
    mean_chance = ratio(groups.total_chance, groups.population)[group]
    corrected = np.where(seen < 1, hits + weights * (mean_chance - chances), hits)
    # A sample in which the estimator was never far wrong may just have missed those images.
    unexplained = (scatter(corrected) + 0.5) / (scatter(hits) + 0.5)
    unexplained = np.minimum(unexplained * ratio(sampled, sampled - 1, np.inf), 1)
    share = ratio(total(corrected), sampled).clip(0, 1)
    return wilson(share, worth(sampled, ratio(sampled, groups.population)) / unexplained)


def share_of_sum(one: Figure, other: Figure) -> Figure:
    """`one / (one + other)`, for independent counts, with an interval from theirs (MOVER)."""

    def lowest(part: Figure, rest: Figure) -> Vector:
        product = part.value * rest.value
        least = part.lower * (2 * part.value - part.lower)
        most = rest.upper * (2 * rest.value - rest.upper)
        return ratio(least, least + product + np.sqrt((product**2 - least * most).clip(0)))

    value = ratio(one.value, one.value + other.value, np.nan)
    return Figure(value, lowest(one, other), 1 - lowest(other, one))


def _slope(size: Vector, x: Vector, y: Vector, xx: Vector, xy: Vector) -> Vector:
    """Of a regression of hits on chances, from their sums. It is kept from 0 to 1."""
    return ratio(xy - ratio(x * y, size), xx - ratio(x * x, size) + RIDGE).clip(0, 1)
