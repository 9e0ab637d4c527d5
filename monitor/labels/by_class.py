"""Each class's figures from late labels: measured on them alone, or combined with the estimates."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from monitor.labels.combining import (
    Figure,
    Groups,
    Vector,
    combine_groups,
    ratio,
    share_of_sum,
    wilson,
    worth,
)
from monitor.windows.confusion_table import confusion_by_name
from storage.records import NO_CLASS_NAME, Label, LabelFigures, LabelledClass, Population

FEWEST_EXPECTED = 5
"""If a sample should hold fewer predictions of a class, its labels alone give a tighter recall."""
DIGITS = 4


class Labelled(NamedTuple):
    """Labelled images as arrays. Classes are numbered, and one past the last is no class."""

    names: Sequence[str]
    true: Vector
    predicted: Vector
    chance: Vector
    other: Vector
    other_chance: Vector

    @classmethod
    def of(cls, rows: Sequence[Label], names: Sequence[str]) -> "Labelled":
        number = _numbers(names)
        return cls(
            names,
            np.array([number[each.label or NO_CLASS_NAME] for each in rows]),
            np.array([number[each.predicted] for each in rows]),
            np.array([each.chance for each in rows]),
            np.array([number[each.other_class or NO_CLASS_NAME] for each in rows]),
            np.array([each.other_probability or 0 for each in rows]),
        )

    def per_class(self, classes: Vector, weights: Vector | None = None) -> Vector:
        return np.bincount(classes, weights, len(self.names) + 1)[:-1]

    def matrix(self, true: Vector, predicted: Vector, counts: Vector) -> csr_array:
        return csr_array((counts, (true, predicted)), shape=(len(self.names) + 1, len(self.names)))


class Tally(NamedTuple):
    """Counts and shares with one entry for each class, and the confusion matrix."""

    predicted: Vector
    true: Vector
    recall: Figure
    precision: Figure
    confusion: csr_array


def measured(images: Labelled) -> LabelFigures:
    return _figures(images, _labels_alone(images, scale=1, seen=0))


def combined(sample: Labelled, population: Population) -> LabelFigures:
    """The figures of all the images that the sample was drawn from."""
    size = len(sample.true)
    alone = _labels_alone(sample, scale=population.images / size, seen=size / population.images)
    if not population.predicted:
        return _figures(sample, alone)
    images, chances = np.array([population.predicted.get(x, (0, 0)) for x in sample.names]).T
    answers = Groups(sample.per_class(sample.predicted), images, chances)
    right = sample.true == sample.predicted
    precision = combine_groups(answers, sample.predicted, right, sample.chance)
    caught = Figure(*(images * np.nan_to_num(each) for each in precision))
    mistakes = _Mistakes(sample, population, answers)
    missed = mistakes.by_true_class()
    recall = share_of_sum(caught, missed)

    # Choosing by the expected number, and not by the number drawn, adds no bias.
    usable = images * size >= FEWEST_EXPECTED * population.images
    usable = (usable & (answers.sampled > 0)) | (images == 0)
    usable &= np.isfinite(recall.value + alone.recall.value)
    true = np.where(usable, caught.value + missed.value, alone.true)
    recall = Figure(*(np.where(usable, *pair) for pair in zip(recall, alone.recall, strict=True)))
    confusion = mistakes.confusion(caught.value)
    figures = _figures(sample, Tally(images, true, recall, precision, confusion))
    # Zeros would say that there are no such images.
    unseen = set(compress(sample.names, (images > 0) & (answers.sampled == 0)))
    figures["confusion"] = {
        name: {answer: count for answer, count in row.items() if answer not in unseen}
        for name, row in figures["confusion"].items()
    }
    return figures


class _Mistakes:
    """Finds how many of the population are in each wrong cell of the confusion matrix."""

    def __init__(self, sample: Labelled, population: Population, answers: Groups) -> None:
        self._sample, self._answers = sample, answers
        number, classes = _numbers(sample.names), len(sample.names)
        totals = {
            number[true] * classes + number[predicted]: total
            for true, predicted, total in population.mistakes
        }
        expected = np.fromiter(totals, int)
        real, guessed = (each * classes + sample.predicted for each in (sample.true, sample.other))
        # A chance is of use only if the population's total of such chances is known.
        chance = sample.other_chance * np.isin(guessed, expected)
        wrong, false_guess = sample.true != sample.predicted, (guessed != real) & (chance > 0)
        listed = np.append(real[wrong], guessed[false_guess])
        self._hits = np.arange(len(listed)) < wrong.sum()
        self._chances = np.append((chance * (guessed == real))[wrong], chance[false_guess])
        cells = np.union1d(listed, expected)
        self._cell = cells.searchsorted(listed)
        self._true, self._predicted = np.divmod(cells, classes)
        self._totals = np.array([totals.get(cell, 0) for cell in cells.tolist()])

    def by_true_class(self) -> Figure:
        """How many images of each class are among those that were predicted as any other."""
        sampled, images, _ = self._answers
        totals = self._sample.per_class(self._true, self._totals)
        others = Groups(sampled.sum() - sampled, images.sum() - images, totals)
        true = self._true[self._cell]
        of_a_class = true < len(images)
        share = combine_groups(others, *(x[of_a_class] for x in (true, self._hits, self._chances)))
        return Figure(*(np.where(others.population, each * others.population, 0) for each in share))

    def confusion(self, caught: Vector) -> csr_array:
        """The whole matrix around its diagonal. Each sampled column adds up to its images."""
        sampled, images, _ = self._answers
        column = self._predicted
        cells = Groups(sampled[column], images[column], self._totals)
        # The floor gives a column's mistakes somewhere to go when all its shares come out as 0.
        shares = combine_groups(cells, self._cell, self._hits, self._chances).value + 1e-9
        shares = np.nan_to_num(shares)
        counts = shares * ratio(images - caught, self._sample.per_class(column, shares))[column]
        diagonal = np.arange(len(images))
        return self._sample.matrix(
            np.append(self._true, diagonal), np.append(column, diagonal), np.append(counts, caught)
        )


def _labels_alone(images: Labelled, scale: float, seen: float) -> Tally:
    """Each label stands for `scale` images, and the labels cover `seen` of a finite set."""
    true, predicted = images.per_class(images.true), images.per_class(images.predicted)
    right = images.per_class(images.true, images.true == images.predicted)
    recall, precision = (
        wilson(ratio(right, each), worth(each, seen)) for each in (true, predicted)
    )
    confusion = images.matrix(images.true, images.predicted, np.full(len(images.true), scale))
    return Tally(predicted * scale, true * scale, recall, precision, confusion)


def _figures(images: Labelled, tally: Tally) -> LabelFigures:
    recall, precision = tally.recall.value, tally.precision.value
    has_recall, has_precision = np.isfinite(recall), np.isfinite(precision)
    f1 = ratio(2 * np.nan_to_num(recall * precision), np.nan_to_num(recall + precision))
    columns = np.round([tally.predicted, tally.true, *tally.recall, *tally.precision], DIGITS)
    return LabelFigures(
        classes=dict(zip(images.names, map(_record, columns.T.tolist()), strict=True)),
        confusion=confusion_by_name(tally.confusion, images.names),
        balanced_accuracy=float(recall[has_recall].mean()) if has_recall.any() else None,
        macro_f1=float(f1[has_recall | has_precision].mean()),
    )


def _record(row: list[float]) -> LabelledClass:
    images, true, recall, recall_lower, recall_upper, precision, lower, upper = row
    return LabelledClass(
        images=round(images),
        true_images=round(true, 2),
        recall=None if math.isnan(recall) else recall,
        recall_lower=recall_lower,
        recall_upper=recall_upper,
        precision=None if math.isnan(precision) else precision,
        precision_lower=lower,
        precision_upper=upper,
    )


def _numbers(names: Sequence[str]) -> dict[str, int]:
    return {name: at for at, name in enumerate([*names, NO_CLASS_NAME])}
