"""What a figure usually is for the labelled images of each class, and how far a window is off."""

from typing import Self

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from monitor.estimators.base import Array


class Usual(BaseModel):
    """The mean of a per-image figure in each class, so that a new class mix is no surprise."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    means: Array
    spread: float

    @classmethod
    def fit(cls, values: Tensor, labels: Tensor, classes: int) -> Self:
        totals = torch.zeros(classes).index_add(0, labels, values)
        means = (totals + values.mean()) / (labels.bincount(minlength=classes) + 1)
        return cls(means=means.numpy(), spread=float((values - means[labels]).std()) + 0.01)

    def shortfall(self, values: Tensor, posterior: Tensor) -> Tensor:
        """Returns how far each image is under its class's mean, in standard deviations."""
        return (posterior @ torch.from_numpy(self.means) - values) / self.spread
