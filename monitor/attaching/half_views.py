"""Whether a model's SimCLR views can be half as wide, which takes a quarter of the work."""

from contextlib import suppress

import torch

from monitor.common.errors import MonitorError, explained
from monitor.models.attached import Attached, probe_images
from monitor.models.classifier import Architecture
from monitor.models.network import Network

MIN_SIZE = 192


@torch.no_grad()
def with_half_views(architecture: Architecture, network: Network | Attached) -> Architecture:
    """Switch the architecture to half-size views, if its input is large and the network runs them.

    A convolutional network that ends in pooling takes any size. Most others refuse.
    """
    preprocessing = architecture.preprocessing
    if preprocessing.size >= MIN_SIZE and not preprocessing.oblong:
        with suppress(MonitorError), explained("it takes one size"):
            outputs = network(probe_images(preprocessing.size // 2))
            if all(len(each) == 2 and each.isfinite().all() for each in outputs):
                views = architecture.views.model_copy(update={"halved": True})
                return architecture.model_copy(update={"views": views})
    return architecture
