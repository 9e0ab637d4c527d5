"""The `Runner` interface that every model format implements, and helpers that they share."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from monitor.common.errors import MonitorError

MODEL_WEIGHTS, MODEL_GRAPH = "model.safetensors", "model.onnx"


class Origin(BaseModel):
    """Where a user's model came from. With the model's files, it is enough to rebuild it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Literal["timm", "torchvision", "hf", "onnx", "code"]
    name: str
    """An architecture of timm or torchvision. For the others, only a reminder for people."""
    options: dict[str, bool | int | list[int]] = {}
    config: str = ""
    """A transformers config, as JSON."""
    operations: int = 0
    """Floating-point operations for one image, for a model whose cost torch cannot count."""


class Answer(NamedTuple):
    """What a runner returns for a batch of images."""

    scores: Tensor
    """(n, outputs): logits or probabilities."""
    features: Tensor | None
    """(n, width): what its last layer sees."""


class Runner(nn.Module):
    """A user's model in any format, called on normalised images (n, channels, height, width)."""

    origin: Origin

    @abstractmethod
    def forward(self, inputs: Tensor) -> Answer: ...

    @abstractmethod
    def ready_on(self, device: torch.device, example: Tensor) -> "Runner":
        """Return a runner that gives the same answers, as fast as it can on `device`."""

    @abstractmethod
    def files(self) -> dict[str, bytes]:
        """Return the files that a bundle must keep to restore the model, by name."""


@dataclass(frozen=True)
class Request:
    """The model that a user named, and the options for opening it."""

    model: str | nn.Module
    weights: Path | None = None
    trust_code: bool = False
    offline: bool = False
    shape: tuple[int, int] | None = None
    """The input's height and width, if given. Some architectures are built for one."""
    to_train: bool = False
    """Whether it is opened for training, in which case its class head may be missing."""


@dataclass(frozen=True)
class Opened:
    """An opened model: its runner, and what its metadata says of preprocessing and classes."""

    runner: Runner
    preprocessing: dict[str, Any] = field(default_factory=dict)
    """The fields of `Preprocessing` that its metadata gives, with `shape` for the size."""
    classes: Sequence[str] = ()


def one_row_an_image(scores: Tensor, images: int) -> Tensor:
    if scores.shape[:1] != (images,) or sum(side > 1 for side in scores.shape[1:]) > 1:
        raise MonitorError(
            f"the model returns shape {list(scores.shape)} for {images} images; "
            "a classifier returns one row of class scores an image"
        )
    return scores.reshape(images, -1)


def pooled(features: Tensor, images: int, *, spatial: bool) -> Tensor | None:
    """Average features over their positions to (images, width), or None if they do not fit.

    The positions come after the width if `spatial`, and else before it.
    """
    if features.ndim < 2 or len(features) != images:
        return None
    features = features.movedim(1, -1) if spatial else features
    return features.reshape(images, -1, features.shape[-1]).mean(1)


def in_batches_of(
    size: int | None, run: Callable[[Tensor], Sequence[Tensor]], inputs: Tensor
) -> Sequence[Tensor]:
    """Run a model that takes only batches of `size`. The last one is padded with repeats."""
    if size is None:
        return run(inputs)
    padded = inputs[torch.arange(len(inputs) + -len(inputs) % size) % len(inputs)]
    results = zip(*map(run, padded.split(size)), strict=True)
    return [torch.cat(parts)[: len(inputs)] for parts in results]


def agree(first: Tensor, second: Tensor, tolerance: float = 1e-3) -> bool:
    """Whether two tensors differ by at most `tolerance` times the first one's largest magnitude."""
    if first.shape != second.shape:
        return False
    return bool((first.cpu() - second.cpu()).abs().max() <= tolerance * first.abs().max().cpu())
