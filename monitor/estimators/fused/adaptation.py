"""Reading classes from the witness's features, and adapting that reading to a window."""

from typing import Self

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor
from torch.nn.functional import normalize

from monitor.estimators.base import Array
from monitor.inference.signals import Labelled

TEMPERATURE = 0.05
ROUNDS = 8
PRIOR_IMAGES = 10
"""A mean over this many of the window's images gets half weight, and over more gets more."""


class WitnessHead(BaseModel):
    """Classifies the witness's features by the nearest class mean.

    Nearness is by angle, in a space whitened within the classes.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    centre: Array
    whitening: Array
    classes: Array
    """The labels that the bank has images of."""
    means: Array

    @classmethod
    def fit(cls, bank: Labelled) -> Self:
        features = torch.from_numpy(bank.signals.witness)
        classes, position = np.unique(bank.labels, return_inverse=True)

        def class_means(rows: Tensor) -> Tensor:
            return torch.stack([rows[position == each].mean(0) for each in range(len(classes))])

        within = (features - class_means(features)[position]).T.cov()
        # Half of the way to no whitening at all, which keeps it stable on few images.
        shrunk = within / within.trace().clamp(min=1e-9) + torch.eye(len(within)) / len(within)
        variances, axes = torch.linalg.eigh(shrunk)
        centre, whitening = features.mean(0), axes / variances.sqrt()
        means = class_means(normalize((features - centre) @ whitening))
        return cls(
            centre=centre.numpy(), whitening=whitening.numpy(), classes=classes, means=means.numpy()
        )

    def embed(self, features: Array) -> Tensor:
        return normalize(
            torch.from_numpy(features - self.centre) @ torch.from_numpy(self.whitening)
        )

    def cosines(self, embedded: Tensor) -> Tensor:
        """Return (n, classes) cosines to the class means, with no adaptation to the window."""
        means = torch.from_numpy(self.means)
        return normalize(embedded - means.mean(0)) @ normalize(means - means.mean(0)).T

    def adapted(self, embedded: Tensor, weights: Tensor) -> Tensor:
        """Return (n, classes) probabilities, after moving the class means to the window's clusters.

        A new domain moves whole classes while it keeps each together, and there the unadapted
        witness makes the same mistakes as the classifier.
        """
        means = torch.from_numpy(self.means)
        embedded, means = embedded - means.mean(0), means - means.mean(0)
        images = weights.sum()
        drift = _domain_drift(weights @ embedded / images, means) * images / (images + PRIOR_IMAGES)
        points, anchors = normalize(embedded - drift), normalize(means)
        chances = (points @ anchors.T / TEMPERATURE).softmax(1)
        for _ in range(ROUNDS):
            members = chances * weights[:, None]
            counts = members.sum(0)
            pull = normalize(members.T @ points) * (counts / (counts + PRIOR_IMAGES))[:, None]
            # The class mix is estimated too, so that an absent class does not split a present one.
            scores = points @ normalize(anchors + pull).T / TEMPERATURE + counts.log1p()
            chances = scores.softmax(1)
        return chances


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
