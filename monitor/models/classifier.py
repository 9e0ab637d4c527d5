"""A trained network, with what is needed to use it."""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field

from monitor.imaging.preprocessing import Preprocessing
from monitor.imaging.seeding import Hashes
from monitor.imaging.views import ViewSettings
from monitor.models.attached import Adaptation, Attached
from monitor.models.network import Network


class Architecture(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    backbone: str | Adaptation
    """One of our own by name, or the user's model."""
    classes: list[str] = Field(min_length=2)
    preprocessing: Preprocessing
    views: ViewSettings = ViewSettings()

    @property
    def frozen(self) -> bool:
        """Whether its features were learned with no SimCLR loss."""
        return isinstance(self.backbone, Adaptation) and self.backbone.frozen

    def build(self) -> Network:
        assert isinstance(self.backbone, str)
        return Network(self.backbone, len(self.classes), self.preprocessing)


@dataclass(frozen=True)
class Classifier:
    architecture: Architecture
    network: Network | Attached
    trained_on: Hashes
    """Calibration must not measure accuracy on these."""
