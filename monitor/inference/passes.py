"""The forward passes: an image as it is, one SimCLR view of it, and the witness's look at it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from monitor.imaging.ops import to_images
from monitor.imaging.preprocessing import Pixels
from monitor.imaging.seeding import Hashes, content_hashes, uniforms
from monitor.imaging.views import DRAWS, ViewSettings, simclr_views
from monitor.inference.precision_audit import Audit
from monitor.inference.repeats import sketch
from monitor.inference.signals import Signals
from monitor.models.classifier import Classifier
from monitor.models.network import Model
from monitor.models.tasks.rotation import TURNS, turned
from monitor.models.tf32 import without_tf32


@dataclass(frozen=True)
class Models:
    """The classifier's network and the witness, at one precision."""

    model: Model
    witness: Callable[[Tensor], Tensor] | None = None

    def witnessed(self, images: Tensor) -> Tensor:
        return self.witness(images) if self.witness else images.new_empty(len(images), 0)


@dataclass(frozen=True)
class Passes:
    """Runs every forward pass on a batch of pixels, and returns its `Signals`."""

    exact: Models
    device: torch.device
    views: ViewSettings
    rotation_head: Callable[[Tensor], Tensor] | None = None
    rough: Models | None = None
    """The models in bfloat16. They stand in for `exact` for as long as `audit` trusts them."""
    audit: Audit | None = None

    @classmethod
    def of(
        cls,
        classifier: Classifier,
        device: torch.device,
        models: Models | None = None,
        *,
        rotations: bool = True,
    ) -> "Passes":
        """Make a classifier's passes. `rotations` adds three, if it has a rotation head."""
        head = classifier.rotation_head
        head = copy.deepcopy(head).to(device) if head and rotations else None
        models = models or Models(classifier.network.ready_on(device))
        return cls(models, device, classifier.architecture.views, head)

    @property
    def in_use(self) -> Models:
        return self.rough if self.rough and self.audit and self.audit.trusts else self.exact

    def __call__(self, pixels: Pixels, hashes: Hashes | None = None) -> Signals:
        hashes = content_hashes(pixels) if hashes is None else hashes
        images, models = to_images(pixels, self.device), self.in_use
        signals = self.through(models, images, hashes)
        if models is self.exact:
            return signals
        if signals.finite.all():
            signals = self._rechecked(signals, images)
            if self.in_use is models:
                return signals
        return self.through(self.exact, images, hashes)

    @torch.inference_mode()
    @without_tf32()
    def through(self, models: Models, images: Tensor, hashes: Hashes) -> Signals:
        draws = torch.from_numpy(uniforms(hashes, DRAWS)).to(self.device)
        clean = models.model(images)
        view = models.model(simclr_views(images, draws, self.views))
        rows = (
            *(clean.logits, view.logits, clean.features, clean.embeddings, view.embeddings),
            *(sketch(images), models.witnessed(images)),
            self._rotation_hits(models.model, images, clean.features),
        )
        return Signals(hashes, *(each.cpu().numpy() for each in rows))

    @torch.inference_mode()
    @without_tf32()
    def _rechecked(self, rough: Signals, images: Tensor) -> Signals:
        """Redo close calls in float32, and a sample too, to measure how far off bfloat16 is."""
        assert self.audit
        sampled, again = self.audit.sample(len(rough)), self.audit.close_calls(rough.logits)
        again[:sampled] = True
        rows = np.flatnonzero(again)
        if not len(rows):
            return rough
        logits, embeddings, _ = (each.cpu().numpy() for each in self.exact.model(images[rows]))
        self.audit.compare_logits(rough.logits[rows], logits)
        if sampled:
            witness = self.exact.witnessed(images[:sampled]).cpu().numpy()
            self.audit.compare_directions(
                (rough.embeddings[:sampled], embeddings[:sampled]),
                (rough.witness[:sampled], witness),
            )
        # Only rows whose class was wrong are replaced. Which images are rechecked depends on
        # earlier batches, and that must not show in the other rows.
        wrong, mended = logits.argmax(1) != rough.predicted[rows], rough.logits.copy()
        mended[rows[wrong]] = logits[wrong]
        return replace(rough, logits=mended)

    def _rotation_hits(self, model: Model, images: Tensor, upright: Tensor) -> Tensor:
        if not self.rotation_head:
            return images.new_empty(len(images), 0)
        others = [model(turned(images, turns)).features for turns in range(1, TURNS)]
        named = self.rotation_head(torch.stack([upright, *others], 1)).argmax(2)
        return (named == torch.arange(TURNS, device=self.device)).float()
