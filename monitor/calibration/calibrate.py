"""The quick half of calibration: from scored images to fitted estimators."""

import numpy as np

from monitor.calibration.gathering import Material
from monitor.calibration.result import Calibration, Summary
from monitor.calibration.trials import draw_trials
from monitor.calibration.validation import fit_and_validate
from monitor.estimators.base import Reference
from monitor.estimators.registry import ESTIMATORS
from monitor.plots import scatter_png
from monitor.progress import progress_bar
from monitor.scoring.repeats import blank_length, repeat_distance
from monitor.scoring.top1 import GROUP_SIZE, Matcher


def calibrate(material: Material, seed: int = 0) -> Calibration:
    bank, clean = material.bank, material.clean
    group_size = min(GROUP_SIZE, len(bank))
    negatives = bank.signals.take(np.arange(group_size))
    sketches = clean.signals.sketches
    match = Matcher(group_size, repeat_distance(sketches), blank_length(sketches), negatives)
    trials = list(draw_trials(material, match, np.random.default_rng(seed)))
    estimators, panels = [], {}
    with progress_bar("Fitting", len(ESTIMATORS), "estimator") as bar:
        for name, kind in ESTIMATORS.items():
            fitted, points = fit_and_validate(kind, Reference(bank, clean), trials)
            estimators.append(fitted)
            panels[name] = {"shifts left out of the fit": points}
            bar.update()
    summary = Summary(
        reference_accuracy=clean.correct.mean(),
        held_out_images=len(clean),
        sets=sum(bool(trial.families) for trial in trials),
        group_size=group_size,
        repeat_distance=match.repeat_distance,
        blank_length=match.blank_length,
        estimators=estimators,
    )
    return Calibration(summary, material.witness, negatives, scatter_png(panels))
