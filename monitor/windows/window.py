"""A window: images that have been through the model and wait for one estimate."""

from dataclasses import dataclass, field
from itertools import groupby

from monitor.imaging.loading import Reading
from monitor.inference.signals import Signals


@dataclass(slots=True)
class Measured:
    """One image after the forward passes: how reading it went, and its row of signals."""

    reading: Reading
    batch: Signals | None
    """The signals of the batch that it was in, or None if it could not be read."""
    row: int = 0


@dataclass
class Window:
    """The images that get one estimate together."""

    folder: str = ""
    scored: list[Measured] = field(default_factory=list)
    unreadable: list[Measured] = field(default_factory=list)
    late: bool = False

    def __len__(self) -> int:
        return len(self.scored) + len(self.unreadable)

    @property
    def readings(self) -> list[Reading]:
        """The readings of all its images, the scored ones first."""
        return [image.reading for image in self.scored + self.unreadable]

    def add(self, image: Measured) -> None:
        (self.unreadable if image.batch is None else self.scored).append(image)

    def signals(self) -> Signals:
        parts = []
        for _, run in groupby(self.scored, lambda image: id(image.batch)):
            images = list(run)
            assert images[0].batch is not None
            parts.append(images[0].batch.take([image.row for image in images]))
        return Signals.join(parts)
