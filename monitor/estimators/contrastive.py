"""The estimator of the contrastive AutoEval paper: a line in SimCLR top-1."""

from collections.abc import Sequence
from typing import ClassVar, Self

from monitor.estimators.base import Estimator, Prediction, Trial, proportion_variance
from monitor.estimators.line import Line
from monitor.scoring.top1 import Evidence


class Contrastive(Estimator):
    name: ClassVar[str] = "contrastive"

    line: Line
    lowest: float
    highest: float

    @classmethod
    def fit(cls, trials: Sequence[Trial]) -> Self:
        top1 = [trial.evidence.top1 for trial in trials]
        return cls(line=Line.fit(top1, trials), lowest=min(top1), highest=max(top1))

    def predict(self, evidence: Evidence) -> Prediction:
        top1, size = evidence.top1, evidence.effective_size
        accuracy, noise = self.line(top1), proportion_variance(top1, size)
        return Prediction(
            accuracy,
            variance=self.line.slope**2 * noise + proportion_variance(accuracy, size),
            in_range=self.lowest - 3 * noise**0.5 <= top1 <= self.highest + 3 * noise**0.5,
        )
