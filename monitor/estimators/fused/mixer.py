"""The mixer: a small network that weighs the opinions on each image, learnt from real shifts.

`python -m benchmarks.field --ship` fits it and writes `mixer.json`. Each bundle keeps a copy.
"""

from collections.abc import Sequence
from functools import cached_property
from importlib.resources import files
from typing import NamedTuple, Self

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor
from torch.nn.functional import linear, pad

from monitor.estimators.fused.opinions import LISTED_CLASSES, Inputs, lopsidedness
from monitor.estimators.posterior import Posterior

SHIPPED = files(__package__) / "mixer.json"
ABSENT = -1e4
SIGNS_OF_DOUBT = 6


class Names(BaseModel):
    """The inputs that a mixer was fitted on, in the order of its weights."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    of_classes: list[str]
    of_images: list[str]
    of_window: list[str]


class Stacked(NamedTuple):
    """`Inputs` as tensors, for one window or a batch of them.

    An image has one slot for each listed class, one for all other classes, and one for no class.
    """

    of_classes: Tensor
    """(..., images, listed, inputs)"""
    of_images: Tensor
    """(..., images, inputs), with the window's inputs repeated for each."""
    steady: Tensor
    """(..., images, slots)"""
    shifts: Tensor
    """(..., 1, shifts)"""
    absent: Tensor
    """(..., 1, slots): added to the logits, to shut the slots that a model of few classes lacks."""

    @classmethod
    def of(cls, inputs: Inputs, names: Names) -> "Stacked":
        images, listed = inputs.classes.shape
        unused = LISTED_CLASSES - listed
        window = torch.tensor([inputs.of_window[name] for name in names.of_window])
        own = torch.stack([inputs.of_images[name] for name in names.of_images], 1)
        rest = (1 - inputs.steady.sum(1, keepdim=True)).clamp(min=0)
        absent = torch.zeros(1, LISTED_CLASSES + 2)
        if not inputs.has_unlisted_classes:
            absent[0, listed:-1] = ABSENT
        return cls(
            pad(
                torch.stack([inputs.of_classes[x] for x in names.of_classes], 2), (0, 0, 0, unused)
            ),
            torch.cat([own, window.float().expand(images, -1)], 1),
            torch.cat([pad(inputs.steady, (0, unused)), pad(rest, (0, 1))], 1),
            inputs.shifts[None],
            absent,
        )


def weigh(weights: Sequence[Tensor], window: Stacked) -> tuple[Tensor, Tensor]:
    """Returns one member's (..., images, slots) probabilities, and how changed the window is.

    The signs of an image and its window set the weight of each opinion. The change runs from 0,
    for a window that cannot be told from the labelled images, to 1.
    """
    hidden, hidden_bias, output, output_bias, shift = weights
    gates = linear(linear(window.of_images, hidden, hidden_bias).tanh(), output, output_bias)
    listed = (window.of_classes * gates[..., None, :-2]).sum(-1)
    logits = torch.cat([listed, 4 * gates[..., -2:]], -1) + window.absent
    return logits.softmax(-1), 1 - (-window.shifts @ shift.exp()[:, None]).exp()


class Mixed(NamedTuple):
    """What the mixer makes of one window."""

    posterior: Posterior
    change: float
    signs_of_doubt: Tensor


class Mixer(BaseModel):
    """Several small networks whose answers are averaged, and a model of their error."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    names: Names
    members: list[list[list[list[float]] | list[float]]]
    """Each member's weights, in the order that `weigh` takes them."""
    doubt: list[float]
    """A weight for each sign of doubt. They were fitted on suites that the members had not seen."""

    @classmethod
    def shipped(cls) -> Self:
        return cls.model_validate_json(SHIPPED.read_bytes())

    @cached_property
    def _weights(self) -> list[list[Tensor]]:
        return [list(map(torch.tensor, member)) for member in self.members]

    def __call__(self, inputs: Inputs) -> Mixed:
        window = Stacked.of(inputs, self.names)
        answers = [weigh(member, window) for member in self._weights]
        shifted, change = (torch.stack(each).mean(0) for each in zip(*answers, strict=True))
        slots = window.steady.lerp(shifted, change)
        posterior = Posterior(
            inputs.classes.numpy(),
            slots[:, : inputs.classes.shape[1]].numpy(),
            slots[:, -1].numpy(),
        )
        right = slots[:, 0]
        signs = [
            1.0,
            float((right * (1 - right)).mean().add(0.01).log()),
            float((right.mean() - inputs.confidence).abs().add(0.01).log()),
            float(inputs.of_images["clarity"].mean()),
            inputs.of_window["reference"],
            lopsidedness(inputs.of_window["chance"]),
        ]
        return Mixed(posterior, float(change), torch.tensor(signs))

    def own_error(self, mixed: Mixed) -> float:
        """Returns the 90% half-width of the mixer's own error, without sampling noise."""
        return float(half_width(mixed.change, mixed.signs_of_doubt, torch.tensor(self.doubt)))


def half_width(change: Tensor | float, signs: Tensor, weights: Tensor) -> Tensor:
    """It levels off at a half, which is an interval that rules nothing out."""
    return change * (signs @ weights).sigmoid() / 2
