"""The results of calibration, as a bundle keeps them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, SerializeAsAny, ValidationInfo, field_validator

from monitor.calibration.presets import WIDE
from monitor.estimators.base import Estimator
from monitor.estimators.classes.baseline import Baseline
from monitor.estimators.classes.reference import ClassReference
from monitor.estimators.contrastive import Contrastive
from monitor.estimators.fused.estimator import Fused
from monitor.estimators.interval import Band, Estimate
from monitor.estimators.registry import ESTIMATORS
from monitor.inference.signals import Signals
from monitor.inference.top1 import Evidence, Matcher
from monitor.models.witness import Witness

MIN_TRUSTED_R = 0.5
MIN_FROZEN_CONTRASTIVE_R = 0.8
"""A higher bar for `contrastive` on a frozen model, where no training ties top-1 to accuracy."""


class Fitted(BaseModel):
    """A fitted estimator, with its interval and how well it did in validation."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    r: float
    """Pearson's r of held-out estimates and the truth, over sets with the usual class mix."""
    held_out_error: float
    """The mean absolute error, on shift families that were left out of the fit."""
    shift_error: float = 0
    """The median of its own error's half-width, over the sets that it found changed."""
    band: Band
    estimator: SerializeAsAny[Estimator]

    @field_validator("estimator", mode="before")
    @classmethod
    def _of_its_kind(cls, value: Any, info: ValidationInfo) -> Estimator:
        if info.data.get("name") not in ESTIMATORS:
            raise ValueError(f"unknown estimator {info.data.get('name')!r}")
        return ESTIMATORS[info.data["name"]].model_validate(value)

    def __call__(self, evidence: Evidence) -> Estimate:
        return self.band.around(self.estimator(evidence))

    def trusted(self, frozen: bool) -> bool:
        strict = frozen and self.name == Contrastive.name
        return self.r >= (MIN_FROZEN_CONTRASTIVE_R if strict else MIN_TRUSTED_R)


class Summary(BaseModel):
    """The part of a calibration that goes into the bundle's manifest."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    reference_accuracy: float = Field(ge=0, le=1)
    held_out_images: int
    sets: int
    shifts: str = WIDE
    group_size: int = Field(ge=2)
    repeat_distance: float
    blank_length: float
    look: dict[str, float] = {}
    """How the held-out images look, to say how a window differs from them."""
    mix: list[float] | None = None
    """Production's class shares, if the user gave them."""
    estimators: list[Fitted] = Field(min_length=1)

    @property
    def fused(self) -> Fitted:
        return next(fit for fit in self.estimators if fit.name == Fused.name)

    @property
    def classes(self) -> ClassReference:
        estimator = self.fused.estimator
        assert isinstance(estimator, Fused)
        return estimator.opinions.classes

    @property
    def baseline(self) -> Baseline:
        """That of a new stream."""
        return Baseline.of(self.classes, np.array(self.mix) if self.mix else None)


@dataclass(frozen=True)
class Calibration:
    """All that calibration produces: the summary, the witness, some reference images, a plot."""

    summary: Summary
    witness: Witness
    negatives: Signals
    scatter: bytes
    """A PNG of each estimator against the truth."""

    @property
    def matcher(self) -> Matcher:
        summary = self.summary
        return Matcher(
            summary.group_size, summary.repeat_distance, summary.blank_length, self.negatives
        )
