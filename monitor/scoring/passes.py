"""Two forward passes an image: as it is, and one SimCLR view of it."""

from dataclasses import dataclass

import torch

from monitor.errors import MonitorError
from monitor.imaging.loading import Pixels
from monitor.imaging.ops import to_images
from monitor.imaging.seeding import content_hashes, uniforms
from monitor.imaging.views import DRAWS, ViewSettings, simclr_views
from monitor.models.network import Model
from monitor.scoring.repeats import sketch
from monitor.scoring.signals import Signals


@dataclass(frozen=True)
class Passes:
    model: Model
    device: torch.device
    views: ViewSettings

    @torch.inference_mode()
    def __call__(self, pixels: Pixels, salt: int = 0) -> Signals:
        """Score one batch. Another `salt` gives the same images other views."""
        hashes = content_hashes(pixels)
        images = to_images(pixels, self.device)
        draws = torch.from_numpy(uniforms(hashes ^ salt, DRAWS)).to(self.device)
        clean = self.model(images)
        view = self.model(simclr_views(images, draws, self.views))
        confidence, predicted = clean.logits.softmax(1).max(1)
        if not (confidence.sum() + clean.embeddings.sum() + view.embeddings.sum()).isfinite():
            raise MonitorError("the model returned NaN; its weights are unusable, so retrain it")
        rows = (predicted, confidence, clean.embeddings, view.embeddings, sketch(images))
        return Signals(hashes, *(tensor.cpu().numpy() for tensor in rows))
