"""The base class of self-supervised tasks, and their settings."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn

from monitor.imaging.views import ViewSettings, simclr_views
from monitor.models.network import Outputs, projection_head


@dataclass(frozen=True)
class TaskSettings:
    """What a task needs to know about one training run."""

    views: ViewSettings
    temperature: float
    width: int
    """The width of the backbone's features."""
    images: int
    """The number of images in the training set."""
    mixed_precision: bool = False


class Task(nn.Module):
    """A self-supervised loss that is trained beside classification.

    It holds the modules and buffers that only its loss needs. A step must not read a tensor's value
    on the CPU, because it may run as a CUDA graph: see `Replayed`.
    """

    name: ClassVar[str]
    views: ClassVar[ViewSettings] = ViewSettings()
    temperature: ClassVar[float | None] = None
    """The loss's default temperature, or None if it has none."""
    contrastive: ClassVar[bool] = True
    """Whether it trains the projection head. If not, that is fitted afterwards."""

    def __init__(self, network: nn.Module, settings: TaskSettings) -> None:
        super().__init__()
        self.settings = settings

    @staticmethod
    def head(width: int) -> nn.Module:
        return projection_head(width)

    def partners(self, images: Tensor, draws: Tensor) -> Tensor:
        """Return a changed copy of each image, to go through the network with the originals."""
        return simclr_views(images, draws, self.settings.views)

    @abstractmethod
    def loss(self, network: nn.Module, inputs: Tensor, outputs: Outputs) -> Tensor:
        """Return the loss. `inputs` are n images and then their partners; `outputs` match them."""
