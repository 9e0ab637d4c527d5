"""Fitting an estimator, and measuring it on shift families that it was not fitted on."""

from collections.abc import Sequence

import numpy as np

from monitor.calibration.result import Fitted
from monitor.estimators.base import Estimator, Prediction, Trial
from monitor.estimators.interval import Band


def fit_and_validate(kind: type[Estimator], trials: Sequence[Trial], images: int) -> Fitted:
    held_out: list[Prediction] = []
    truths: list[float] = []
    for family in sorted({trial.families[0] for trial in trials if trial.families}):
        estimator = kind.fit([trial for trial in trials if family not in trial.families])
        for trial in trials:
            if trial.families[:1] == (family,):
                held_out.append(estimator.predict(trial.evidence))
                truths.append(trial.accuracy)
    estimates = np.array([prediction.accuracy for prediction in held_out])
    varies = estimates.std() > 0 and np.std(truths) > 0
    return Fitted(
        name=kind.name,
        estimator=kind.fit(trials),
        band=Band.fit(held_out, truths, images),
        r=np.corrcoef(estimates, truths)[0, 1] if varies else 0,
        held_out_error=np.abs(estimates - truths).mean(),
    )
