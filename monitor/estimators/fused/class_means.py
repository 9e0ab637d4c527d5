"""Reading classes from a network's features, plainly or adapted to a window."""

import math
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from monitor.estimators.base import Array

AXES, WHITENING = 128, 192
"""How many directions of variation within classes are kept, and how strongly they are damped."""
NEIGHBOURS = 3
BANK_IMAGES, BANK_IMAGES_A_CLASS = 1000, 5
"""Every labelled image places the class means. Only this many are kept, to compare with."""
TEMPERATURE, ROUNDS = 0.05, 8
PRIOR_IMAGES = 10
"""A mean over this many of the window's images gets half weight, and over more gets more."""


class ClassMeans(BaseModel):
    """Classifies features by the nearest class mean, in a space whitened within the classes.

    Every class counts alike, however few labelled images it has.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    centre: Array
    scale: Array
    basis: Array
    """(width, few): orthonormal directions that hold the class means and most of the variation."""
    damping: Array
    classes: Array
    """The labels that there were images of."""
    means: Array
    bank: Array
    """Labelled images in this space."""

    @classmethod
    def fit(cls, features: Array, labels: Array) -> Self:
        classes, position = np.unique(labels, return_inverse=True)
        members = one_hot(torch.from_numpy(position)).float()
        averaging = (members / members.sum(0)).T
        rows = normalize(torch.from_numpy(features))
        centre, within = rows.mean(0), rows - (averaging @ rows)[position]
        # The second term keeps a feature that hardly varies from being blown up.
        scale = within.std(0) + 0.3 * within.std() + 1e-6
        rows, within = (rows - centre) / scale, within / scale
        stride = math.ceil(len(rows) / max(BANK_IMAGES, BANK_IMAGES_A_CLASS * len(classes)))
        _, lengths, axes = torch.linalg.svd(within[::stride], full_matrices=False)
        shares = lengths.square() / lengths.square().sum().clamp(min=1e-9)
        basis, _ = torch.linalg.qr(torch.cat([axes[:AXES], averaging @ rows]).T)
        damping = torch.ones(basis.shape[1])
        damping[: len(axes[:AXES])] = (1 + WHITENING * shares[:AXES]).rsqrt()
        bank = _embed(rows, basis, damping)
        arrays = {"centre": centre, "scale": scale, "basis": basis, "damping": damping}
        arrays |= {"means": averaging @ bank, "bank": bank[::stride].contiguous()}
        return cls(classes=classes, **{name: each.numpy() for name, each in arrays.items()})

    def embed(self, features: Array) -> Tensor:
        centre, scale, basis, damping = map(
            torch.from_numpy, (self.centre, self.scale, self.basis, self.damping)
        )
        return _embed((normalize(torch.from_numpy(features)) - centre) / scale, basis, damping)

    def scores(self, embedded: Tensor) -> Tensor:
        """Returns (n, classes) scores that are higher for a nearer class mean."""
        means = torch.from_numpy(self.means)
        return embedded @ means.T - means.square().sum(1) / 2

    def familiarity(self, embedded: Tensor) -> Tensor:
        """Returns how similar each image is to its nearest labelled images."""
        return (embedded @ torch.from_numpy(self.bank).T).topk(NEIGHBOURS).values.mean(1)

    def without_drift(self, embedded: Tensor, weights: Tensor) -> Tensor:
        """Takes out the window's mean offset, as far as no other class mix explains it."""
        means, images = torch.from_numpy(self.means), weights.sum()
        drift = _domain_drift(weights @ embedded / images - means.mean(0), means - means.mean(0))
        return embedded - drift * images / (images + PRIOR_IMAGES)

    def adapted(self, embedded: Tensor, weights: Tensor) -> Tensor:
        """Returns (n, classes) probabilities, with the class means moved to the window's clusters.

        A new domain moves whole classes while it keeps each together.
        """
        means = torch.from_numpy(self.means)
        points, anchors = normalize(embedded - means.mean(0)), normalize(means - means.mean(0))
        chances = (points @ anchors.T / TEMPERATURE).softmax(1)
        for _ in range(ROUNDS):
            members = chances * weights[:, None]
            counts = members.sum(0)
            pull = normalize(members.T @ points) * (counts / (counts + PRIOR_IMAGES))[:, None]
            # The class mix is estimated too, so that an absent class does not split a present one.
            scores = points @ normalize(anchors + pull).T / TEMPERATURE + counts.log1p()
            chances = scores.softmax(1)
        return chances

    def for_every_class(self, columns: Tensor, classes: int, fill: float) -> Tensor:
        """Widens one column a labelled class to one a class of the model."""
        table = columns.new_full((len(columns), classes), fill)
        table[:, torch.from_numpy(self.classes)] = columns
        return table


def _embed(rows: Tensor, basis: Tensor, damping: Tensor) -> Tensor:
    """Divides by the length in the whole space, so that dot products are close to cosines there."""
    inside = rows @ basis
    outside = (rows.square().sum(1) - inside.square().sum(1)).clamp(min=1e-9)
    damped = inside * damping
    return damped / (damped.square().sum(1) + outside).sqrt()[:, None]


def _domain_drift(offset: Tensor, means: Tensor) -> Tensor:
    """Return the part of the window's mean offset that another class mix does not explain.

    The more of it lies outside the span of the class means, the more of the rest is drift too.
    """
    gram = means @ means.T

    def unexplained(ridge: Tensor | float) -> Tensor:
        floor = 1e-3 * gram.trace() / len(gram) + 1e-9
        mix: Tensor = torch.linalg.solve(
            gram + (floor + ridge) * torch.eye(len(gram)), means @ offset
        )
        return offset - mix @ means

    return unexplained(len(gram) * unexplained(0).square().sum())
