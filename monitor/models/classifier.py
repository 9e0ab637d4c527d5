"""A trained network, with what is needed to use it."""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field

from monitor.imaging.decode import Preprocessing
from monitor.imaging.seeding import Hashes
from monitor.imaging.views import ViewSettings
from monitor.models.network import Network


class Architecture(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    backbone: str
    classes: list[str] = Field(min_length=2)
    preprocessing: Preprocessing
    views: ViewSettings = ViewSettings()

    def build(self) -> Network:
        return Network(self.backbone, len(self.classes), self.preprocessing)


@dataclass(frozen=True)
class Classifier:
    architecture: Architecture
    network: Network
    trained_on: Hashes
    """Calibration must not measure accuracy on these."""
