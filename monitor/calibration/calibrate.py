"""Calibration, from labelled images to fitted estimators."""

import logging
import math

import numpy as np
import torch

from monitor.calibration.result import Calibration, Summary
from monitor.calibration.trials import Plan, plan_shifted, score_plan
from monitor.calibration.validation import fit_and_validate
from monitor.dataset import MIN_HELD_OUT, Dataset
from monitor.errors import MonitorError
from monitor.estimators.base import Trial
from monitor.estimators.registry import ESTIMATORS
from monitor.models.classifier import Classifier
from monitor.progress import progress_bar
from monitor.scoring.passes import Passes
from monitor.scoring.repeats import repeat_distance
from monitor.scoring.top1 import GROUP_SIZE, Matcher

log = logging.getLogger(__name__)

MAX_IMAGES = 5000
CLEAN_VIEWS = 5000
"""Clean images are scored again, under new views, until top-1 rests on this many."""


def calibrate(
    classifier: Classifier, labelled: Dataset, device: torch.device, *, sets: int, seed: int
) -> Calibration:
    data = _unseen(classifier, labelled)
    architecture = classifier.architecture
    passes = Passes(classifier.network.for_inference(device), device, architecture.views)
    set_size = min(len(data), 400 if architecture.preprocessing.size <= 64 else 100)
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)

    everything = Plan(np.arange(len(data)), {})
    clean = score_plan(everything, data, passes)
    reference_accuracy = float(np.mean(clean.predicted == data.labels))
    _refuse_chance(reference_accuracy, len(data), len(architecture.classes))
    group_size = min(GROUP_SIZE, len(data))
    match = Matcher(group_size, repeat_distance(clean.sketches), clean.take(np.arange(group_size)))

    trials = []
    for salt in range(math.ceil(CLEAN_VIEWS / len(data))):
        signals = score_plan(everything, data, passes, salt) if salt else clean
        for rows in np.array_split(random.permutation(len(data)), len(data) // set_size):
            trials.append(Trial(match(signals.take(rows)), data.labels[rows]))
    with progress_bar("Calibrating", sets, "set") as bar:
        for plan in plan_shifted(len(data), sets, set_size, random):
            evidence = match(score_plan(plan, data, passes))
            trials.append(Trial(evidence, data.labels[plan.rows], tuple(plan.strengths)))
            bar.update()

    summary = Summary(
        reference_accuracy=reference_accuracy,
        labelled_images=len(data),
        sets=sets,
        set_size=set_size,
        group_size=match.group_size,
        repeat_distance=match.repeat_distance,
        estimators=[fit_and_validate(kind, trials, len(data)) for kind in ESTIMATORS.values()],
    )
    return Calibration(summary, match.bank)


def _unseen(classifier: Classifier, labelled: Dataset) -> Dataset:
    unseen = np.flatnonzero(~np.isin(labelled.hashes, classifier.trained_on))
    if len(unseen) < MIN_HELD_OUT:
        raise MonitorError(
            f"calibration needs {MIN_HELD_OUT} distinct images that the model was not trained on, "
            f"and only {len(unseen)} of these {len(labelled)} are"
        )
    log.info("Calibrating on %d images that training did not see", min(len(unseen), MAX_IMAGES))
    return labelled.subset(unseen[:MAX_IMAGES])


def _refuse_chance(accuracy: float, images: int, classes: int) -> None:
    chance = 1 / classes
    if accuracy <= chance + max(0.2 * chance, 3 * math.sqrt(chance * (1 - chance) / images)):
        raise MonitorError(
            f"accuracy on the labelled images is {accuracy:.1%}, near chance ({chance:.1%}); "
            "likely causes: class folders or class order that do not match the model, "
            "wrong normalisation, or too little training"
        )
