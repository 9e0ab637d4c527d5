"""A linear probe on a network's features. It tells alike classes apart better than their means."""

from typing import Self

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from monitor.estimators.base import Array
from monitor.estimators.fused.reader import Examples, fit_sharpness

RIDGE = 0.3


class Probe(BaseModel):
    """A ridge regression from features to classes, in which rare classes weigh more."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    centre: Array
    scale: Array
    weights: Array
    """(width + 1, classes): they give calibrated logits. The last row is the bias."""
    usual: Array
    """(classes, classes): the mean logits of each class's images."""

    @classmethod
    def fit(
        cls, unseen: Examples, seen: Examples, centre: Array, scale: Array, classes: int
    ) -> tuple[Self, Tensor]:
        """Also returns the logits of each unseen image under a probe fitted without it."""
        rows = torch.cat([_rows(each.features, centre, scale) for each in (unseen, seen)]).double()
        labels = torch.cat([torch.from_numpy(each.labels) for each in (unseen, seen)])
        importance = labels.bincount()[labels].double().rsqrt()
        weighted = rows * (importance / importance.mean())[:, None]
        targets = one_hot(labels, classes) - 1 / classes
        solved = _ridge(rows, weighted)
        weights, leverage = solved @ targets.double(), (rows * solved.T).sum(1, keepdim=True)
        left_out = (rows @ weights - leverage * targets) / (1 - leverage)
        scores, labels = left_out[: len(unseen.labels)].float(), labels[: len(unseen.labels)]
        logits = (sharpness := fit_sharpness(scores, labels)) * scores
        sums = torch.zeros(classes, classes).index_add(0, labels, logits)
        usual = sums / labels.bincount(minlength=classes).clamp(min=1)[:, None]
        sharpened = (sharpness * weights).float().numpy()
        return cls(centre=centre, scale=scale, weights=sharpened, usual=usual.numpy()), logits

    def logits(self, features: Array) -> Tensor:
        return _rows(features, self.centre, self.scale) @ torch.from_numpy(self.weights)

    def without_drift(self, logits: Tensor, mix: Tensor, weights: Tensor) -> Tensor:
        """Moves a window's mean logits to where labelled images in this class mix have them."""
        return logits - weights @ logits / weights.sum() + mix @ torch.from_numpy(self.usual)


def _ridge(rows: Tensor, weighted: Tensor) -> Tensor:
    """Returns the map from targets to weights, by the smaller of two equivalent systems."""
    images, width = rows.shape
    solved: Tensor
    if images < width:
        solved = torch.linalg.solve(weighted @ rows.T + RIDGE * torch.eye(images), weighted).T
    else:
        solved = torch.linalg.solve(rows.T @ weighted + RIDGE * torch.eye(width), weighted.T)
    return solved


def _rows(features: Array, centre: Array, scale: Array) -> Tensor:
    standard = (
        normalize(torch.from_numpy(features)) - torch.from_numpy(centre)
    ) / torch.from_numpy(scale)
    return pad(normalize(standard), (0, 1), value=1)
