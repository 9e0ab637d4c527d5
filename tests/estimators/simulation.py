"""Made-up signals of a classifier and a witness."""

import numpy as np

from monitor.estimators.base import Trial
from monitor.inference.signals import Labelled, Signals
from monitor.inference.top1 import Evidence

CLASSES = 4


def simulate(random, count, clarity=3.0, labels=None, witness=5.0):
    """A classifier whose logits are twice the true log-odds, and a witness that sees clusters."""
    labels = random.integers(CLASSES, size=count) if labels is None else labels

    def noisy(width, scale):
        return (scale * np.eye(CLASSES, width)[labels] + random.normal(size=(count, width))).astype(
            np.float32
        )

    logits = 2 * clarity * noisy(CLASSES, clarity)
    features = noisy(16, clarity)
    arrays = (logits, logits, features, features, features, features, noisy(32, witness))
    return Labelled(Signals(random.integers(2**62, size=count), *arrays), labels)


def evidence(images, top1=0.8):
    rows = np.arange(len(images))
    return Evidence(images.signals, rows < top1 * len(rows), rows, rows < 0)


def trial(images, families=("blur",), top1=0.8):
    return Trial(evidence(images, top1), images.labels, families)
