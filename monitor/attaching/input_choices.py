"""What a user says about preprocessing, laid over what the model's metadata says."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from monitor.common.errors import MonitorError, describe_invalid
from monitor.imaging.preprocessing import Channels, Interpolation, Preprocessing

Sides = int | Sequence[int]
"""One side, or the height and width."""
Levels = float | Sequence[float]
"""One value, or one a channel."""


@dataclass(frozen=True)
class InputChoices:
    """The user's preprocessing options. Any left as None comes from the model's metadata."""

    size: Sides | None = None
    resize: Sides | None = None
    interpolation: Interpolation | None = None
    channels: Channels | None = None
    mean: Levels | None = None
    std: Levels | None = None
    scale: int | None = None
    """The level of white, for `mean` and `std`: 1 or 255."""
    exif_orientation: bool = True

    @property
    def shape(self) -> tuple[int, int] | None:
        if self.size is None:
            return None
        height, width = _spread("size", self.size, 2)
        return height, width

    def over(self, metadata: dict[str, Any]) -> Preprocessing:
        fields = dict(metadata)
        if self.shape:
            # The metadata's resize and crop are for its own size, so a given size drops them.
            geometry = ("resize", "interpolation", "crop_rounding")
            fields = {key: value for key, value in fields.items() if key not in geometry}
            fields["shape"] = self.shape
        if self.resize is not None:
            sides = _spread("resize", self.resize, 2)
            fields["resize"] = sides if len(_listed(self.resize)) == 2 else sides[0]
        given = {"interpolation": self.interpolation, "channels": self.channels}
        fields |= {key: value for key, value in given.items() if value} | self._normalisation()
        if "shape" not in fields:
            raise MonitorError("the model does not say what size of image it takes; pass --size")
        if "mean" not in fields:
            raise MonitorError(
                "the model does not say how its input is normalised; pass --mean and --std "
                "(ImageNet's are --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225; "
                "for levels from 0 to 1, --mean 0 --std 1; from 0 to 255, --scale 255)"
            )
        try:
            return Preprocessing.of(
                **fields, exif_orientation=self.exif_orientation, reduced_decoding=False
            )
        except ValidationError as error:
            raise MonitorError(f"preprocessing: {describe_invalid(error)}") from error

    def _normalisation(self) -> dict[str, list[float]]:
        if (self.mean is None) != (self.std is None):
            raise MonitorError("pass --mean and --std together; --std 1 divides by nothing")
        if self.mean is None and self.scale is None:
            return {}
        mean = _spread("mean", 0 if self.mean is None else self.mean, 3)
        std = _spread("std", 1 if self.std is None else self.std, 3)
        scale = self.scale or (255 if max(mean) > 1 or min(std) > 2 else 1)
        return {"mean": [each / scale for each in mean], "std": [each / scale for each in std]}


def _listed(values: Sides | Levels) -> list[Any]:
    return [values] if isinstance(values, int | float) else list(values)


def _spread(name: str, values: Sides | Levels, count: int) -> tuple[Any, ...]:
    listed = _listed(values)
    if len(listed) not in (1, count):
        raise MonitorError(f"--{name} takes 1 or {count} numbers, and got {len(listed)}")
    return tuple(listed * (count // len(listed)))
