"""A trunk is the part of a model that takes the time. The heads around it stay in float32."""

import copy
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor, nn


class HasTrunk(Protocol):
    @property
    def trunk(self) -> nn.Module: ...


Whole = TypeVar("Whole", bound=HasTrunk)


def with_trunk(model: Whole, trunk: nn.Module) -> Whole:
    # The memo puts the new trunk where a copy of the old one would go.
    return copy.deepcopy(model, {id(model.trunk): trunk})


def in_bfloat16(model: Whole) -> Whole:
    """It shares its trunk's weights with `model`."""
    return with_trunk(model, _Autocast(model.trunk))


class _Autocast(nn.Module):
    def __init__(self, trunk: nn.Module) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, inputs: Tensor) -> Any:
        with torch.autocast(inputs.device.type, torch.bfloat16):
            return self.trunk(inputs)
