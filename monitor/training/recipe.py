"""What the user chooses about training."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from monitor.attaching.input_choices import InputChoices
from monitor.common.errors import MonitorError, describe_invalid
from monitor.imaging.views import ViewSettings, crop_areas
from monitor.models.tasks import DEFAULT_TASK, find_task
from monitor.models.tasks.plain import NoTask

TASK_WEIGHT = 0.5
"""The default weight of the task's loss. The paper calls it λ, and states no value."""


@dataclass(frozen=True)
class Recipe:
    """The user's training options. Any left as None follows from the data and the others."""

    backbone: str | None = None
    init: str | None = None
    weights: Path | None = None
    trust_code: bool = False
    task: str = DEFAULT_TASK
    task_weight: float | None = None
    temperature: float | None = None
    crop_strength: float | None = None
    colour_strength: float | None = None
    jitter: Sequence[float] | None = None
    pretrain: Literal["linear", "fine-tune"] | None = None
    """Train on the task alone first, and then the class head, or everything, on labels alone."""
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    mixed_precision: bool | None = None
    inputs: InputChoices = field(default_factory=InputChoices)
    offline: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        task = find_task(self.task)
        if self.weights and not self.init:
            raise MonitorError("--weights needs --init, to name the architecture")
        if self.temperature and task.temperature is None:
            raise MonitorError(f"--task {self.task} has no temperature; leave --temperature out")
        if task is NoTask and (self.pretrain or self.task_weight):
            raise MonitorError("--pretrain and --lambda need a task, and --task is none")
        for name in ("task_weight", "temperature", "learning_rate"):
            if not math.isfinite(value := getattr(self, name) or 0):
                raise MonitorError(f"the {name.replace('_', ' ')} must be a number, not {value}")
        if self.jitter and len(self.jitter) != 4:
            raise MonitorError("--jitter takes brightness, contrast, saturation and hue")
        self.views()

    def views(self) -> ViewSettings:
        """Return the task's own view settings, with the user's changes."""
        changes: dict[str, Any] = {"colour_strength": self.colour_strength, "jitter": self.jitter}
        if self.crop_strength is not None:
            changes["min_crop_area"], changes["max_crop_area"] = crop_areas(self.crop_strength)
        given = {name: value for name, value in changes.items() if value is not None}
        try:
            return ViewSettings(**find_task(self.task).views.model_dump() | given)
        except ValidationError as error:
            raise MonitorError(describe_invalid(error)) from error
