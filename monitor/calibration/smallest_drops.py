"""The smallest drops that the default alert rules will catch, at the default window."""

import math
from statistics import NormalDist

import numpy as np

from alerts.rules import DEFAULT_CLASS_DROP, MOST_CLASSES_BY_DEFAULT, shortfall_to_fire
from monitor.config.settings import AlertSettings, WindowSettings
from monitor.estimators.base import proportion_variance
from monitor.estimators.classes.baseline import LEARNT_IMAGES, Baseline
from monitor.estimators.classes.counts import Vector
from monitor.estimators.classes.figures import POSTERIOR_NOISE, angle, share_of
from monitor.estimators.classes.pooling import ENOUGH_IMAGES, MOST_WINDOWS
from monitor.estimators.fused.steady import RECALL_PRIOR_IMAGES
from monitor.estimators.interval import Z

WINDOW = WindowSettings().size
POWER = NormalDist().inv_cdf(0.8)
UNSEEN_DROP = 0.05
"""Real shifts often cost this much more accuracy than their estimate shows."""


def accuracy_drop(baseline: Baseline, shift_error: float) -> float:
    """Takes the estimator's usual own error on changed images. NaN means that none is caught."""
    accuracy, allowed = baseline.accuracy, AlertSettings().accuracy_drop or 0
    sizes = (WINDOW, max(baseline.reference.images.sum(), 1))
    noise = Z * math.sqrt(sum(proportion_variance(accuracy, size) for size in sizes))
    drop = max(allowed, allowed / 2 + math.hypot(shift_error, noise)) + UNSEEN_DROP
    return drop if drop < accuracy else math.nan


def windows_pooled(baseline: Baseline) -> Vector:
    windows: Vector = np.ceil(ENOUGH_IMAGES / (WINDOW * baseline.mix + 1e-9))
    return windows.clip(max=MOST_WINDOWS)


def recall_drops(baseline: Baseline) -> Vector:
    """By class, once the stream's baseline is learnt. NaN where even a fall to 0 would not do."""
    recalls, sight = baseline.rates.diagonal(), baseline.reference.sight
    images = WINDOW * baseline.mix + 1e-9
    known = baseline.images + LEARNT_IMAGES * baseline.mix
    spread = np.sqrt(POSTERIOR_NOISE * (1 / (images * windows_pooled(baseline)) + 1 / known))
    needed = shortfall_to_fire(min(len(recalls), MOST_CLASSES_BY_DEFAULT))
    at_line = np.minimum(angle(recalls) - needed * spread, angle(recalls - DEFAULT_CLASS_DROP))
    must_show = recalls - share_of(at_line - POWER * spread)
    # A window's own misses make further ones more believable: see `at_own_mix`.
    shown = sight / (1 - (1 - sight) * images / (images + RECALL_PRIOR_IMAGES))
    drops = must_show / (shown + 1e-9)
    return np.where(drops < recalls, drops, np.nan)
