"""What a self-supervised task is."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn

from monitor.imaging.views import ViewSettings, simclr_views
from monitor.models.network import Outputs, projection_head


@dataclass(frozen=True)
class TaskSettings:
    views: ViewSettings
    temperature: float
    width: int
    """Of the backbone's features."""
    images: int
    """In the training set."""
    mixed_precision: bool = False


class Task(nn.Module):
    """It holds what only its loss needs. A step must not read a tensor's value: see `Replayed`."""

    name: ClassVar[str]
    views: ClassVar[ViewSettings] = ViewSettings()
    temperature: ClassVar[float | None] = None
    """None for a loss that has none."""
    contrastive: ClassVar[bool] = True
    """Whether it trains the projection head. If not, that is fitted afterwards."""

    def __init__(self, network: nn.Module, settings: TaskSettings) -> None:
        super().__init__()
        self.settings = settings

    @staticmethod
    def head(width: int) -> nn.Module:
        return projection_head(width)

    def partners(self, images: Tensor, draws: Tensor) -> Tensor:
        """What goes through the network after the images themselves."""
        return simclr_views(images, draws, self.settings.views)

    @abstractmethod
    def loss(self, network: nn.Module, inputs: Tensor, outputs: Outputs) -> Tensor:
        """`inputs` are n images and then their partners, and `outputs` the network's for them."""
