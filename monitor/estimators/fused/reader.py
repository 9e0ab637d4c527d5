"""What one network's features say of a window, measured against the labelled images."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from monitor.estimators.base import Array
from monitor.estimators.fused.class_means import ClassMeans
from monitor.estimators.fused.usual import Usual

FOLDS = 8
UNLABELLED_CLASS = -1.0
"""The score of a class that has no labelled images, which is the lowest there can be."""
NOISE_ALLOWANCE = 2
"""A window's offset counts as a change beyond this many times what chance gives on average."""


@dataclass(frozen=True)
class Examples:
    """Labelled features of one network."""

    features: Array
    labels: Array


class Reader(BaseModel):
    """Class means on one network's features, and how they did on images that they had not seen."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    means: ClassMeans
    sharpness: float
    """Turns the class means' scores into calibrated logits."""
    familiarity: Usual
    """How close an image is to its nearest labelled ones."""
    margin: Usual
    """By how much its best class leads the next."""
    centres: Array
    """(classes, width): the mean of each class's unit features, before any whitening."""
    counts: Array
    """How many images each of those is a mean of."""

    @classmethod
    def fit(cls, unseen: Examples, seen: Examples, classes: int) -> tuple[Self, Tensor]:
        """Also returns cross-fitted logits for the images that the network has not seen.

        Those that it was trained on only help to place the class means.
        """

        def class_means(rows: Array) -> ClassMeans:
            return ClassMeans.fit(
                np.concatenate([unseen.features[rows], seen.features]),
                np.concatenate([unseen.labels[rows], seen.labels]),
            )

        labels = torch.from_numpy(unseen.labels)
        fold_of = np.argsort(np.argsort(unseen.labels, stable=True)) % FOLDS
        scores, familiarity = torch.empty(len(labels), classes), torch.empty(len(labels))
        for fold in range(FOLDS):
            others, rows = class_means(fold_of != fold), fold_of == fold
            embedded = others.embed(unseen.features[rows])
            scores[rows] = others.for_every_class(
                others.scores(embedded), classes, UNLABELLED_CLASS
            )
            familiarity[rows] = others.familiarity(embedded)
        sharpness = fit_sharpness(scores, labels)
        counts = labels.bincount(minlength=classes)
        unit = normalize(torch.from_numpy(unseen.features))
        sums = torch.zeros(classes, unit.shape[1]).index_add(0, labels, unit)
        reader = cls(
            means=class_means(np.arange(len(labels))),
            sharpness=sharpness,
            familiarity=Usual.fit(familiarity, labels, classes),
            margin=Usual.fit(_margin(sharpness * scores), labels, classes),
            centres=(sums / counts.clamp(min=1)[:, None]).numpy(),
            counts=counts.numpy(),
        )
        return reader, sharpness * scores

    def logits(self, embedded: Tensor) -> Tensor:
        scores = self.means.scores(embedded)
        return self.sharpness * self.means.for_every_class(
            scores, len(self.counts), UNLABELLED_CLASS
        )

    def adapted(self, embedded: Tensor, weights: Tensor) -> Tensor:
        chances = self.means.adapted(embedded, weights)
        return self.means.for_every_class(chances, len(self.counts), 0)

    def centre_of(self, mix: Array) -> Tensor:
        """Returns where the mean of embedded labelled images would be, in this class mix."""
        return torch.from_numpy(mix[self.means.classes] @ self.means.means)

    def novelty(self, embedded: Tensor, posterior: Tensor) -> Tensor:
        """Returns how much less familiar each image is than labelled ones, in their deviations."""
        return self.familiarity.shortfall(self.means.familiarity(embedded), posterior)

    def vagueness(self, embedded: Tensor, posterior: Tensor) -> Tensor:
        """The same for the lead of its best class, which falls when each class moves by itself."""
        return self.margin.shortfall(_margin(self.logits(embedded)), posterior)

    def shift(self, features: Array, posterior: Tensor, weights: Tensor) -> float:
        """Returns how far a window lies from labelled images in its own class mix.

        It is a squared distance between means, as a share of the variance within classes, and 0
        where chance explains it.
        """
        residuals = normalize(torch.from_numpy(features)) - posterior @ torch.from_numpy(
            self.centres
        )
        shares = weights / weights.sum()
        offset, mix = shares @ residuals, shares @ posterior
        variance = shares @ (residuals - offset).square().sum(1) + 1e-5
        noise = self._noise(mix, weights)
        return float((offset.square().sum() / variance - NOISE_ALLOWANCE * noise).clamp(min=0))

    def excess(self, shortfalls: Tensor, posterior: Tensor, weights: Tensor) -> float:
        """Returns the mean novelty or vagueness past three standard errors, scaled like `shift`."""
        shares = weights / weights.sum()
        excess = shares @ shortfalls - 3 * self._noise(shares @ posterior, weights).sqrt()
        return float(excess.clamp(min=0).square()) / 10

    def _noise(self, mix: Tensor, weights: Tensor) -> Tensor:
        """Returns the variance of a window's mean less the labelled mean, for a variance of 1."""
        counts = torch.from_numpy(self.counts).clamp(min=1)
        return 1 / weights.sum() + mix.square() @ (1 / counts)


def _margin(logits: Tensor) -> Tensor:
    best = logits.topk(2).values
    return best[:, 0] - best[:, 1]


def fit_sharpness(scores: Tensor, labels: Tensor) -> float:
    """Returns the factor that turns scores into logits, for classes that are equally common."""
    rarity = (labels.bincount(minlength=scores.shape[1]) + 1).log()

    def loss(logarithm: float) -> float:
        # Smoothing keeps it finite where every image is read right.
        logits = np.exp(logarithm).item() * scores + rarity
        return float(cross_entropy(logits, labels, label_smoothing=1 / len(labels)))

    return float(np.exp(minimize_scalar(loss, bounds=(0, 6), method="bounded").x))
