"""Class probabilities with temperature scaling (Guo et al. 2017)."""

import numpy as np

from monitor.estimators.base import Array
from monitor.inference.signals import Labelled

TEMPERATURES = np.geomspace(0.25, 16, 61)


def log_softmax(scores: Array) -> Array:
    shifted = scores - scores.max(1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(1, keepdims=True)))


def softmax(scores: Array) -> Array:
    return np.exp(log_softmax(scores))


def certainty(scores: Array) -> Array:
    """One less the entropy, as a share of the most that it can be."""
    logs = log_softmax(scores)
    return np.asarray(1 + (np.exp(logs) * logs).sum(1) / np.log(scores.shape[1]))


def fit_temperature(clean: Labelled) -> float:
    rows, logits = np.arange(len(clean)), clean.signals.logits
    likelihoods = [log_softmax(logits / each)[rows, clean.labels].mean() for each in TEMPERATURES]
    return float(TEMPERATURES[np.argmax(likelihoods)])
