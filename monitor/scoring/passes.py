"""The forward passes: an image as it is, one SimCLR view of it, and the witness's look at it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from monitor.errors import MonitorError
from monitor.imaging.ops import to_images
from monitor.imaging.preprocessing import Pixels
from monitor.imaging.seeding import content_hashes, uniforms
from monitor.imaging.views import DRAWS, ViewSettings, simclr_views
from monitor.models.attached import Attached
from monitor.models.classifier import Classifier
from monitor.models.network import Model
from monitor.models.tasks.rotation import TURNS, turned
from monitor.scoring.repeats import sketch
from monitor.scoring.signals import Signals


@dataclass(frozen=True)
class Passes:
    model: Model
    view_model: Model
    device: torch.device
    views: ViewSettings
    witness: Callable[[Tensor], Tensor] | None = None
    rotation_head: Callable[[Tensor], Tensor] | None = None

    @classmethod
    def of(
        cls,
        classifier: Classifier,
        device: torch.device,
        witness: Callable[[Tensor], Tensor] | None = None,
        *,
        rotations: bool = True,
        rough_views: bool = False,
    ) -> "Passes":
        """`rotations` costs three more passes, for a classifier that has a rotation head.

        `rough_views` flips about one match in 150, each way. Over calibration's hundreds of sets
        that evens out; in one window it can move the paper's estimate by a point.
        """
        head = classifier.rotation_head
        head = copy.deepcopy(head).to(device) if head and rotations else None
        model = classifier.network.ready_on(device)
        view_model = (
            model.for_views(device) if rough_views and isinstance(model, Attached) else model
        )
        return cls(model, view_model, device, classifier.architecture.views, witness, head)

    @torch.inference_mode()
    def __call__(self, pixels: Pixels) -> Signals:
        hashes = content_hashes(pixels)
        images = to_images(pixels, self.device)
        draws = torch.from_numpy(uniforms(hashes, DRAWS)).to(self.device)
        clean = self.model(images)
        view = self.view_model(simclr_views(images, draws, self.views))
        witness = self.witness(images) if self.witness else images.new_empty(len(images), 0)
        rows = (clean.logits, view.logits, clean.features, clean.embeddings, view.embeddings)
        if not torch.stack([tensor.sum() for tensor in (*rows, witness)]).isfinite().all():
            raise MonitorError("the model returned NaN; check its weights and its preprocessing")
        more = (sketch(images), witness, self._rotation_hits(images, clean.features))
        return Signals(hashes, *(each.cpu().numpy() for each in (*rows, *more)))

    def _rotation_hits(self, images: Tensor, upright: Tensor) -> Tensor:
        if not self.rotation_head:
            return images.new_empty(len(images), 0)
        others = [self.view_model(turned(images, turns)).features for turns in range(1, TURNS)]
        named = self.rotation_head(torch.stack([upright, *others], 1)).argmax(2)
        return (named == torch.arange(TURNS, device=self.device)).float()
