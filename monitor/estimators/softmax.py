"""Helpers on class probabilities: their certainty, and temperature scaling (Guo et al. 2017)."""

import numpy as np
from scipy.special import log_softmax

from monitor.estimators.base import Array
from monitor.inference.signals import Labelled

TEMPERATURES = np.geomspace(0.25, 16, 61)


def certainty(scores: Array) -> Array:
    """Return 1 - normalised entropy for each row of logits: 0 if uniform, 1 if sure."""
    logs = log_softmax(scores, axis=1)
    return np.asarray(1 + (np.exp(logs) * logs).sum(1) / np.log(scores.shape[1]))


def fit_temperature(clean: Labelled) -> float:
    rows, logits = np.arange(len(clean)), clean.signals.logits
    likelihoods = [
        log_softmax(logits / each, axis=1)[rows, clean.labels].mean() for each in TEMPERATURES
    ]
    return float(TEMPERATURES[np.argmax(likelihoods)])
