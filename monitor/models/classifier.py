"""A trained network, with what is needed to use it."""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field, field_validator
from torch import nn

from monitor.imaging.preprocessing import Preprocessing
from monitor.imaging.seeding import Hashes
from monitor.imaging.views import ViewSettings
from monitor.models.attached import Adaptation, Attached
from monitor.models.backbones import find_backbone
from monitor.models.network import Network, frozen_features_head
from monitor.models.tasks import DEFAULT_TASK, TASKS


class Architecture(BaseModel):
    """The description of a classifier in a bundle's manifest: all but its weights."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    backbone: str | Adaptation
    """One of our own by name, or the user's model."""
    classes: list[str] = Field(min_length=2)
    preprocessing: Preprocessing
    views: ViewSettings = ViewSettings()
    task: str = DEFAULT_TASK

    @field_validator("task")
    @classmethod
    def _is_known(cls, task: str) -> str:
        if task not in TASKS:
            raise ValueError(f"unknown task {task!r}")
        return task

    @property
    def width(self) -> int:
        """The width of the backbone's features."""
        backbone = self.backbone
        return find_backbone(backbone).width if isinstance(backbone, str) else backbone.width

    @property
    def frozen(self) -> bool:
        """Whether its features were learned with no contrastive loss."""
        attached = isinstance(self.backbone, Adaptation) and self.backbone.frozen
        return attached or not TASKS[self.task].contrastive

    def build(self) -> Network:
        assert isinstance(self.backbone, str)
        head = frozen_features_head if self.frozen else TASKS[self.task].head
        return Network(self.backbone, len(self.classes), self.preprocessing, head)


@dataclass(frozen=True)
class Classifier:
    """A trained network, with its architecture and a record of what it was trained on."""

    architecture: Architecture
    network: Network | Attached
    trained_on: Hashes
    """Hashes of the training images. Calibration must not measure accuracy on these."""
    rotation_head: nn.Linear | None = None
    """From features to quarter turns, if it was trained on the rotation task."""
