"""Every forward pass of the benchmark, run once and cached. Frozen backbones share theirs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.field.classifiers import (
    STRONG,
    Kind,
    Trunk,
    frozen_trunk,
    linear_probe,
    train_whole,
)
from benchmarks.field.images import CPU, STRANGERS_SET, SYNTHETIC, Images
from benchmarks.field.suites import MAX_TARGET, splits
from monitor.attaching.simclr_head import fit_simclr_head
from monitor.calibration.witnesses import fetch_encoder, full_steps, train_local
from monitor.common.errors import MonitorError
from monitor.datasets.decoded import Dataset
from monitor.imaging.ops import to_images
from monitor.imaging.seeding import uniforms
from monitor.imaging.views import DRAWS, ViewSettings, simclr_views
from monitor.inference.repeats import sketch
from monitor.inference.signals import Floats
from monitor.models.compiled import compile_trunk
from monitor.models.device import has_fast_bfloat16
from monitor.models.network import frozen_features_head
from monitor.models.trunks import with_trunk
from monitor.models.witness import Witness

BATCH_SIZE = 64


@cache
def compiled(trunk: nn.Module) -> nn.Module:
    exact, rough = compile_trunk(trunk, 1, any_size=False)
    return rough if has_fast_bfloat16(CPU) else exact


@torch.no_grad()
def run(data: Dataset, model: Callable[[Tensor], Tensor], *, views: bool = False) -> Floats:
    """Returns the model's output for each image, or for each image's SimCLR view."""
    outputs = []
    for rows in np.split(np.arange(len(data)), range(BATCH_SIZE, len(data), BATCH_SIZE)):
        images = to_images(data.pixels(rows), CPU)
        if views:
            draws = torch.from_numpy(uniforms(data.hashes[rows], DRAWS))
            images = simclr_views(images, draws, ViewSettings())
        outputs.append(model(images).float().numpy())
    return np.concatenate(outputs)


def set_names(images: Images, source: str) -> list[str]:
    return [*images.suite.parts, STRANGERS_SET, source + SYNTHETIC]


def needed(images: Images, source: str, name: str) -> Dataset:
    """Returns the first rows of a set: those that a source's benchmark looks at."""
    data = images[name]
    count = len(data) if name not in images.suite.parts else MAX_TARGET
    count = splits(len(data))["test"].stop if name == source else count
    return data.subset(np.arange(len(data))[:count])


def sketches(images: Images, name: str) -> Floats:
    return images.kept(f"sketches-{name}", lambda: run(images[name], sketch))


@cache
def _encoder(size: int) -> Witness:
    if not (witness := fetch_encoder(size)):
        raise MonitorError("the benchmark needs the pretrained encoder")
    return witness


def witness_features(images: Images, source: str, name: str, *, local: bool) -> Floats:
    """The local witness learns from the first half of the labelled images, as in `attach`."""

    def trained() -> Witness:
        torch.manual_seed(0)
        labelled = images.split(source, "labelled")
        teaching = labelled.subset(np.arange(len(labelled) // 2))
        return train_local(teaching, CPU, full_steps(teaching), "local witness")

    def make() -> Floats:
        if local:
            witness, data = images.kept(f"local-{source}", trained), needed(images, source, name)
            return run(data, witness)
        encoder = _encoder(images.suite.size)
        return run(images[name], with_trunk(encoder, compiled(encoder.trunk)))

    return images.kept(f"witness-{source if local else 'encoder'}-{name}", make)


@dataclass(frozen=True)
class Model:
    """One kind of classifier, trained on one source."""

    images: Images
    source: str
    kind: Kind

    def features(self, name: str) -> tuple[Floats, Floats]:
        """Returns the features of a set's images, and of their views."""

        def make() -> tuple[Floats, Floats]:
            if self.kind.steps:
                trunk, data = self._trained[0], needed(self.images, self.source, name)
            else:
                trunk = frozen_trunk(self.kind.backbone, self.images.suite.size)
                data = self.images[name]
            model = partial(_through, trunk)
            return run(data, model), run(data, model, views=True)

        owner = self._name if self.kind.steps else self.kind.name
        return self.images.kept(f"features-{owner}-{name}", make)

    def class_head(self, known: int | None = None) -> nn.Linear:
        """With `known`, a frozen classifier is taught only that many of the classes."""
        if self.kind.steps:
            return self.images.kept(f"head-{self._name}", lambda: self._trained[1])
        classes = known or len(self.images.classes)

        def make() -> nn.Linear:
            labels = self.images[self.source].labels
            rows = np.arange(len(labels))[splits(len(labels))["training"]]
            rows = rows[labels[rows] < classes]
            return linear_probe(self.features(self.source)[0][rows], labels[rows], classes)

        return self.images.kept(f"head-{self._name}-{classes}", make)

    @cached_property
    def simclr_head(self) -> Callable[[Tensor], Tensor]:
        """It is trained as `attach` trains it, on half of the labelled images."""

        def make() -> nn.Module:
            torch.manual_seed(0)
            count = splits(len(self.images[self.source]))["labelled"].stop // 2
            clean, view = (torch.from_numpy(each[:count]) for each in self.features(self.source))
            fit_simclr_head(head := frozen_features_head(clean.shape[1]), clean, view[None])
            return head

        head = self.images.kept(f"simclr-{self._name}", make)
        return lambda features: functional.normalize(head(features))

    @property
    def _name(self) -> str:
        return f"{self.source}-{self.kind.name}"

    @cached_property
    def _trained(self) -> tuple[Trunk, nn.Linear]:
        def train() -> tuple[Trunk, nn.Linear]:
            images, source = self.images, self.source
            strong = self.kind == STRONG
            data = images.all_for_training(source) if strong else images.split(source, "training")
            return train_whole(self.kind, data, len(images.classes))

        return self.images.kept(f"model-{self._name}", train)


def _through(trunk: Trunk, images: Tensor) -> Tensor:
    features: Tensor = compiled(trunk)(trunk.resize(images))
    return features
