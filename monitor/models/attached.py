"""A user's model, with a SimCLR head beside it."""

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn
from torch.nn import functional

from monitor.common.errors import MonitorError, explained
from monitor.imaging.model_input import model_input
from monitor.imaging.preprocessing import Preprocessing
from monitor.models.adapters.runner import Origin, Runner, agree
from monitor.models.network import Outputs, frozen_features_head
from monitor.models.trunks import with_trunk
from monitor.models.weights import WEIGHTS, weights_file

MAX_LOG_ODDS = 80
"""Logits are cut this far below the largest, to match a model that returns probabilities.

A float cannot hold a smaller probability.
"""
PROBED_SCORES = 32


class Adaptation(BaseModel):
    """What a bundle records about a user's model: its origin, and the form of its outputs."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    origin: Origin
    outputs: int = Field(ge=1)
    probabilities: bool
    """Whether the model ends in a softmax or a sigmoid."""
    width: int = Field(ge=1)
    """The width of its features, or of its logits where features cannot be had."""
    frozen: bool
    """Whether it was attached as it is, and not fine-tuned."""
    probe: list[float]
    """Its first scores for a test pattern, to notice a library or code that has changed."""


class Attached(nn.Module):
    """A user's model with a SimCLR head on its features. It is called like our own `Network`."""

    def __init__(
        self, runner: Runner, adaptation: Adaptation, preprocessing: Preprocessing
    ) -> None:
        super().__init__()
        self.runner, self.adaptation, self.preprocessing = runner, adaptation, preprocessing
        self.simclr_head = frozen_features_head(adaptation.width)

    def forward(self, images: Tensor) -> Outputs:
        logits, features = self.classify(images)
        return Outputs(logits, functional.normalize(self.simclr_head(features)), features)

    def classify(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits and the features."""
        with explained(f"{self.adaptation.origin.name} failed"):
            scores, features = self.runner(model_input(images, self.preprocessing))
        logits = as_logits(scores.float(), probabilities=self.adaptation.probabilities)
        return logits, logits if features is None else features.float()

    @property
    def trunk(self) -> nn.Module:
        return self.runner

    def ready_on(self, device: torch.device) -> "Attached":
        runner = self.runner.ready_on(device, probe_input(self.preprocessing))
        return with_trunk(self, runner).to(device).eval()

    def files(self) -> dict[str, bytes]:
        return {WEIGHTS: weights_file(self.simclr_head), **self.runner.files()}

    def check_unchanged(self) -> None:
        origin = self.adaptation.origin
        # ONNX is not checked: the bundle holds the whole graph, and a quantised one rounds
        # differently on each processor.
        if origin.kind != "onnx" and not agree(
            torch.tensor(self.adaptation.probe), probe(self.runner, self.preprocessing), 0.01
        ):
            raise MonitorError(
                f"{origin.name} no longer gives the scores that it gave when the bundle was made: "
                "its code or its library has changed; restore that, or attach it again"
            )


def as_logits(scores: Tensor, *, probabilities: bool) -> Tensor:
    """Turn scores into centred logits, the same whether or not the model ends in a softmax.

    The predicted class does not change.
    """
    if scores.shape[1] == 1:
        # The log-odds of the second class. Past 13, a sigmoid's float is too coarse to undo.
        odds = (scores.logit() if probabilities else scores).clamp(-13, 13)
        return torch.cat([-odds, odds], 1) / 2
    logits = scores.clamp(min=1e-37).log() if probabilities else scores
    logits = (logits - logits.amax(1, keepdim=True)).clamp(min=-MAX_LOG_ODDS)
    return logits - logits.mean(1, keepdim=True)


def probe_input(preprocessing: Preprocessing) -> Tensor:
    return model_input(probe_images(preprocessing.size), preprocessing)


def probe_images(size: int) -> Tensor:
    """Return the test pattern: two images of waves."""
    position = torch.linspace(0, 1, size)
    rates = torch.arange(1, 7).view(2, 3, 1, 1)
    images = (7 * rates * position[:, None] + 40 / rates * position**2).sin()
    return (images + 1) / 2


@torch.no_grad()
def probe(runner: Runner, preprocessing: Preprocessing) -> Tensor:
    with explained(f"{runner.origin.name} failed"):
        scores: Tensor = runner(probe_input(preprocessing)).scores
    return scores[:, :PROBED_SCORES].flatten()
