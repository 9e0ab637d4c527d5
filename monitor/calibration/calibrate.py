"""The quick half of calibration: from scored images to fitted estimators."""

import numpy as np

from monitor.calibration.gathering import CalibrationSets
from monitor.calibration.plots import scatter_png
from monitor.calibration.result import Calibration, Summary
from monitor.calibration.trials import draw_trials
from monitor.calibration.validation import fit_and_validate
from monitor.common.progress import progress_bar
from monitor.estimators.registry import ESTIMATORS
from monitor.inference.top1 import GROUP_SIZE, Matcher


def calibrate(sets: CalibrationSets, seed: int = 0, group_size: int = GROUP_SIZE) -> Calibration:
    bank, clean = sets.bank, sets.clean
    match = Matcher.of(bank.signals, clean.signals, group_size)
    trials = list(draw_trials(sets, match, np.random.default_rng(seed)))
    estimators, panels = [], {}
    rotated = clean.signals.rotation_hits.size > 0
    kinds = [kind for kind in ESTIMATORS.values() if rotated or not kind.needs_rotations]
    reference, families = sets.reference(match), sets.preset.families
    with progress_bar("Fitting", len(kinds), "estimator") as bar:
        for kind in kinds:
            fitted, points = fit_and_validate(kind, reference, trials, families)
            estimators.append(fitted)
            panels[kind.name] = {"shifts left out of the fit": points}
            bar.update()
    summary = Summary(
        reference_accuracy=reference.accuracy,
        held_out_images=len(reference.known),
        sets=sum(bool(trial.families) for trial in trials),
        shifts=sets.preset.name,
        group_size=match.group_size,
        repeat_distance=match.repeat_distance,
        blank_length=match.blank_length,
        look=sets.look or {},
        mix=sets.mix,
        estimators=estimators,
    )
    return Calibration(summary, sets.witness, match.negatives, scatter_png(panels))
