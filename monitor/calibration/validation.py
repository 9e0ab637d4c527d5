"""Fitting an estimator, and measuring it on shift families that it was not fitted on."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from monitor.calibration.plots import Points
from monitor.calibration.result import Fitted
from monitor.estimators.base import Estimator, Prediction, Reference, Trial
from monitor.estimators.interval import Band

FOLDS = 7


def fit_and_validate(
    kind: type[Estimator], reference: Reference, trials: Sequence[Trial], families: Sequence[str]
) -> tuple[Fitted, Points]:
    prepared = kind.prepare(reference)
    descriptions = [prepared.describe(trial.evidence) for trial in trials]
    # Neighbours in the list are alike (blur and motion), so they are left out together.
    fold_of = {family: index * FOLDS // len(families) for index, family in enumerate(families)}
    folds = [[fold_of.get(family) for family in trial.families] for trial in trials]
    held_out: list[Prediction] = []
    truths: list[float] = []
    unskewed: list[bool] = []
    for fold in sorted(set(fold_of.values())):
        kept = [fold not in each for each in folds]
        estimator = prepared.fitted(
            list(compress(descriptions, kept)), list(compress(trials, kept))
        )
        for description, trial, each in zip(descriptions, trials, folds, strict=True):
            if each[:1] == [fold]:
                held_out.append(estimator.predict(description, trial.evidence))
                truths.append(trial.accuracy)
                unskewed.append(not trial.skewed)
    estimates = np.array([prediction.accuracy for prediction in held_out])
    pairs = np.stack([estimates, truths])[:, unskewed]
    if kind.knows_its_error:
        band = Band.as_predicted(reference.accuracy)
    else:
        band = Band.fit(held_out, truths, reference.clean)
    fitted = Fitted(
        name=kind.name,
        r=np.corrcoef(pairs)[0, 1] if pairs.std(1).all() else 0,
        held_out_error=np.abs(estimates - truths).mean(),
        shift_error=np.median([band.reach * x.doubt for x in held_out if x.changed] or [0]),
        band=band,
        estimator=prepared.fitted(descriptions, trials),
    )
    return fitted, Points(truths, estimates.tolist())
