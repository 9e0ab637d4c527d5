"""A torch module as a runner."""

import copy
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

import torch
from torch import Tensor, nn

from monitor.common.errors import MonitorError
from monitor.models.adapters.runner import (
    MODEL_WEIGHTS,
    Answer,
    Origin,
    Runner,
    agree,
    one_row_an_image,
    pooled,
)
from monitor.models.device import for_inference
from monitor.models.weights import weights_file

Layer = nn.Linear | nn.Conv2d


class TorchRunner(Runner):
    """Runs a torch module, and takes its features from the input of its class head."""

    def __init__(self, module: nn.Module, origin: Origin) -> None:
        super().__init__()
        self.module, self.origin = module, origin
        self.float().cpu().eval()

    def forward(self, inputs: Tensor) -> Answer:
        return self.with_head(inputs)[0]

    def with_head(self, inputs: Tensor) -> tuple[Answer, Layer | None]:
        """Return the answer and the class head: the last layer to run, if it fits the scores."""
        last: list[tuple[Layer, Tensor]] = []

        def note(layer: Layer, arguments: tuple[Tensor, ...]) -> None:
            last[:] = [(layer, first) for first in arguments[:1]]

        # A trace would keep `len(inputs)` as a constant.
        images = inputs.shape[0]
        with ExitStack() as hooks:
            for layer in layers(self.module):
                hooks.enter_context(layer.register_forward_pre_hook(note))
            scores = one_row_an_image(scores_in(self.module(inputs)), images)
        match last:
            case [(layer, seen)] if len(layer.weight) == scores.shape[1]:
                features = pooled(seen, images, spatial=isinstance(layer, nn.Conv2d))
                return Answer(scores, features), layer
        return Answer(scores, None), None

    @torch.no_grad()
    def ready_on(self, device: torch.device, example: Tensor) -> Runner:
        plain, example = copy.deepcopy(self).to(device).eval(), example.to(device)
        # The fast copy is checked: folding batch norms guesses the order of the layers, and
        # channels-last breaks some uses of `view`.
        with suppress(RuntimeError, AssertionError, AttributeError):
            fast = for_inference(self, device)
            if agree(plain(example).scores, fast(example).scores):
                return fast
        return plain

    def files(self) -> dict[str, bytes]:
        return {MODEL_WEIGHTS: weights_file(self.module)}


def layers(module: nn.Module) -> list[Layer]:
    return [each for each in module.modules() if isinstance(each, Layer)]


def resize_head(head: Layer, outputs: int) -> None:
    """Give `head` this many outputs, in place, with new random weights."""
    head.weight = nn.Parameter(head.weight.new_empty(outputs, *head.weight.shape[1:]))
    if head.bias is not None:
        head.bias = nn.Parameter(head.bias.new_empty(outputs))
    setattr(head, "out_features" if isinstance(head, nn.Linear) else "out_channels", outputs)
    head.reset_parameters()


def scores_in(output: Any) -> Tensor:
    match output:
        case Tensor():
            return output
        case {"logits": Tensor() as logits} | [Tensor() as logits, *_]:
            return logits
        case Mapping() if len(output) == 1:
            return scores_in(*output.values())
    raise MonitorError(
        f"the model returns a {type(output).__name__}; it must return class scores, "
        "alone, first in a tuple, or under the key `logits`"
    )
