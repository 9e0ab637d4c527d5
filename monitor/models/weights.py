"""A module's weights as a file of a bundle."""

import safetensors.torch
import torch
from torch import nn

WEIGHTS = "weights.safetensors"
"""The bundle's file for the weights that `monitor` trained."""


def weights_file(module: nn.Module) -> bytes:
    # Copies, because safetensors refuses tied weights.
    return safetensors.torch.save(
        {
            name: value.detach().clone(memory_format=torch.contiguous_format)
            for name, value in module.state_dict().items()
        }
    )
