"""Swaps a model's trunk, the part that takes the time. The heads around it stay in float32."""

import copy
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor, nn


class HasTrunk(Protocol):
    """A model that exposes its trunk."""

    @property
    def trunk(self) -> nn.Module: ...


Whole = TypeVar("Whole", bound=HasTrunk)


def with_trunk(model: Whole, trunk: nn.Module) -> Whole:
    # The memo puts the new trunk where a copy of the old one would go.
    return copy.deepcopy(model, {id(model.trunk): trunk})


def in_bfloat16(model: Whole) -> Whole:
    """Return a copy of `model` whose trunk runs in bfloat16, on the same weights."""
    return with_trunk(model, _Autocast(model.trunk))


class _Autocast(nn.Module):
    def __init__(self, trunk: nn.Module) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, inputs: Tensor) -> Any:
        with torch.autocast(inputs.device.type, torch.bfloat16):
            return self.trunk(inputs)
