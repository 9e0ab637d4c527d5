"""Recognising windows of static, blank frames and the like, which show nothing to classify."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from monitor.estimators.base import Array, Trial
from monitor.inference.signals import NO_CLASS

QUANTILE = 0.99


class Junk(BaseModel):
    """Where the witness puts each kind of no-class image that calibration made."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    centres: Array
    """(kinds, width)"""
    limits: Array
    """(kinds,): few shifted images of a real class come this close to the centre."""

    @classmethod
    def fit(cls, trials: Sequence[Trial]) -> Self | None:
        """Returns None if no trial has images of no class."""
        kinds = defaultdict(list)
        for trial in (each for each in trials if each.foreign):
            kinds[trial.families[0]].append(
                trial.evidence.signals.witness[trial.labels == NO_CLASS]
            )
        if not kinds:
            return None
        centres = np.stack([np.concatenate(each).mean(0) for each in kinds.values()])
        real = [each.evidence.signals.witness @ centres.T for each in trials if not each.foreign]
        return cls(centres=centres, limits=np.quantile(np.concatenate(real), QUANTILE, axis=0))

    def fills(self, witness: Array) -> bool:
        """Whether most of these images are of one such kind."""
        return bool((witness @ self.centres.T > self.limits).mean(0).max() > 0.5)
