"""The fused estimator: a posterior over each image's true class, and the accuracy that it gives."""

from statistics import fmean
from typing import ClassVar, Self

import numpy as np

from monitor.estimators.base import (
    Array,
    Estimator,
    Prediction,
    Reference,
    Strangeness,
    proportion_variance,
)
from monitor.estimators.fused.mixer import Mixer
from monitor.estimators.fused.opinions import Inputs, Opinions
from monitor.estimators.posterior import Posterior
from monitor.inference.repeats import effective_size
from monitor.inference.top1 import Evidence

MAX_AT_ONCE = 1000
"""Neighbours within a window cost its square, so a large one is read in random parts."""


class Fused(Estimator):
    """Estimates accuracy from the classifier's and the witness's opinions, weighed by the mixer."""

    name: ClassVar[str] = "fused"
    needs_witness: ClassVar[bool] = True
    gives_posterior: ClassVar[bool] = True
    knows_its_error: ClassVar[bool] = True

    opinions: Opinions
    mixer: Mixer

    @classmethod
    def prepare(cls, reference: Reference) -> Self:
        return cls(opinions=Opinions.fit(reference), mixer=Mixer.shipped())

    def describe(self, evidence: Evidence) -> Array:
        """The mixer is not fitted on calibration's windows, so they need no description."""
        return np.empty(0)

    def predict(self, description: Array, evidence: Evidence) -> Prediction:
        order = np.argsort(evidence.signals.hashes, stable=True)
        parts = np.array_split(order, -(-len(order) // MAX_AT_ONCE))
        inputs = [self.opinions(evidence.take(rows)) for rows in parts]
        return predicted(self.mixer, inputs, np.argsort(order), evidence.frame_of)


def predicted(mixer: Mixer, parts: list[Inputs], order: Array, frame_of: Array) -> Prediction:
    """Mixes the parts of one window. `order` puts their joined rows back in the window's order."""
    mixed = list(map(mixer, parts))
    posterior = Posterior.join([each.posterior for each in mixed]).take(order)
    right = posterior.of(posterior.classes[:, 0])
    accuracy = float(right.mean())
    # Repeats of a frame are right or wrong together.
    together = np.bincount(frame_of, np.sqrt((right * (1 - right)).clip(0))) / len(right)
    of_window = float(np.sum(together**2)) + effective_size(frame_of) ** -2 / 2
    of_labels = proportion_variance(accuracy, 1 / fmean(each.label_noise for each in parts))
    return Prediction(
        accuracy,
        variance=of_window + of_labels,
        posterior=posterior,
        doubt=fmean(map(mixer.own_error, mixed)),
        changed=fmean(each.change for each in mixed) > 0.5,
        strangeness=Strangeness(
            distance=fmean(float(each.shifts[:4].max().sqrt()) for each in parts),
            unfamiliar_share=fmean(each.unfamiliar_share for each in parts),
        ),
    )
