"""A slowly following copy of the network, which gives MoCo its keys and BYOL its targets."""

import copy
from typing import Self

import torch
from torch import Tensor, nn

MOMENTUM = 0.99
"""Lower than the papers' 0.999 and 0.996, which are for a hundred times as many steps."""


class MomentumEncoder(nn.Module):
    """A copy of the network whose weights are a moving average of the trained one's."""

    def __init__(self, network: nn.Module, mixed_precision: bool) -> None:
        super().__init__()
        self._mixed_precision = mixed_precision
        self.network = copy.deepcopy(network).requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        # Stays in eval mode, since batch statistics would give a positive pair away. Its running
        # statistics are averaged from the leader's, like its weights.
        return self

    @torch.no_grad()
    def forward(self, leader: nn.Module, inputs: Tensor) -> Tensor:
        """Takes a step towards `leader`. Row i of the result embeds the partner of input i."""
        torch._foreach_lerp_(_floats(self.network), _floats(leader), 1 - MOMENTUM)
        with torch.autocast(inputs.device.type, torch.bfloat16, self._mixed_precision):
            embeddings: Tensor = self.network(inputs).embeddings
        return embeddings.float().roll(len(inputs) // 2, 0)


def _floats(module: nn.Module) -> list[Tensor]:
    return [each for each in (*module.parameters(), *module.buffers()) if each.is_floating_point()]
