"""The fused estimator: each image's probability of being classified right, and their mean.

It blends two estimates. A regression over every input is right on shifts like the synthetic ones,
but on a real new domain it believes a classifier that is confidently wrong. Agreement with the
adapted witness is right there, but not when the witness is the weaker model. So the witness also
estimates its own accuracy, and the more it expects to beat the classifier, the more weight
agreement gets. Where a mild shift has hurt the witness more than the classifier, a regression
without the witness's inputs replaces the first one.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit

from monitor.estimators.base import Array, Estimator, Prediction, Reference, Trial
from monitor.estimators.fused.inputs import Inputs
from monitor.estimators.fused.logistic import Logistic, with_mean
from monitor.inference.signals import NO_CLASS
from monitor.inference.top1 import Evidence

MAX_ROWS = 40_000
WITNESS_INPUTS = (
    "witness_confidence",
    "witness_odds",
    "plain_confidence",
    "familiarity",
    "clustering",
    "blank",
    "verdict_cosine",
    "verdict_unchanged",
    "verdict_bank_support",
    "window_familiarity",
    "window_witness_confidence",
    "window_clustering",
    "window_nearest_class",
)
"""Inputs for the witness's own accuracy. None is the classifier's, which could drag it down."""
CLASSIFIER_INPUTS = (
    "confidence",
    "margin",
    "certainty",
    "energy",
    "view_support",
    "view_similarity",
    "bank_similarity",
    "bank_support",
    "hit",
)
LEAD, LEAD_WIDTH = 0.02, 0.02
"""Agreement gets half the weight when the witness expects to lead the classifier by `LEAD`.

Each `_WIDTH` here says how gradually its threshold takes effect.
"""
REFUTED, REFUTED_WIDTH = 0.9, 0.04
"""Agreement takes over when it falls under this share of the product of the two accuracies.

Two models agree at least as often as that product, since the same images are hard for both. Less
agreement shows that the regression is too hopeful.
"""
LAG, LAG_WIDTH = 0.08, 0.02
"""The witness is half ignored once it has lost this much more accuracy than the classifier.

Each loss is a share of that model's clean accuracy.
"""
MILD, MILD_WIDTH = 2 / 3, 0.07
"""Above this share of its clean accuracy, the classifier's own signals can still be believed."""
LOST, LOST_WIDTH = 1 / 3, 0.05
"""A model that is down to this share of its clean accuracy no longer recognises the images."""
SURELY_FOREIGN, HOPELESS = 0.9, -8
"""A blank frame, or an image this likely to be of no class, is given the log-odds `HOPELESS`."""
MIN_DOUBT = 0.005


class Fused(Estimator):
    """Estimates accuracy from per-image regressions, blended with agreement with the witness."""

    name: ClassVar[str] = "fused"
    needs_witness: ClassVar[bool] = True

    inputs: Inputs
    classifier_right: Logistic = Logistic()
    unaided: Logistic = Logistic()
    """Like `classifier_right`, from the classifier's inputs alone, and fitted on mild shifts."""
    witness_right: Logistic = Logistic()
    no_class: Logistic = Logistic()
    clean_accuracy: float = 1
    clean_witness_accuracy: float = 1
    clean_agreement: float = 1
    least_familiarity: float = 0

    @classmethod
    def prepare(cls, reference: Reference) -> Self:
        return cls(inputs=Inputs.prepare(reference))

    def describe(self, evidence: Evidence) -> Array:
        return self.inputs(evidence)

    def fitted(self, descriptions: Sequence[Array], trials: Sequence[Trial]) -> Self:
        pairs = list(zip(descriptions, trials, strict=True))
        random = np.random.default_rng(0)
        picks = [
            random.permutation(len(rows))[: MAX_ROWS // len(pairs) + 1] for rows in descriptions
        ]

        def sample(arrays: Sequence[Array]) -> Array:
            return np.concatenate([array[pick] for array, pick in zip(arrays, picks, strict=True)])

        rows, labels = sample(descriptions), sample([trial.labels for trial in trials])
        every_input = [name for name in rows.dtype.names or () if name != "verdict"]
        clean = [(each, trial) for each, trial in pairs if not trial.families and not trial.skewed]
        # `classifier_right` is fitted without the images of no class. With them, it would take
        # badly degraded images for hopeless too.
        real, right = labels != NO_CLASS, sample([trial.correct for trial in trials])
        clean_accuracy = fmean(trial.accuracy for _, trial in clean)
        accuracies = sample([np.full(len(trial.labels), trial.accuracy) for trial in trials])
        mild = real & (accuracies >= MILD * clean_accuracy)
        return type(self)(
            inputs=self.inputs,
            classifier_right=Logistic.fit(rows[real], every_input, right[real]),
            unaided=Logistic.fit(rows[mild], CLASSIFIER_INPUTS, right[mild]),
            witness_right=Logistic.fit(rows, WITNESS_INPUTS, rows["verdict"] == labels),
            no_class=Logistic.fit(rows, every_input, ~real),
            clean_accuracy=clean_accuracy,
            clean_witness_accuracy=max(
                np.mean([np.mean(each["verdict"] == t.labels) for each, t in clean]), 0.01
            ),
            clean_agreement=np.mean([each["agrees"].mean() for each, _ in clean]),
            least_familiarity=min(each["familiarity"].mean() for each, t in pairs if not t.foreign),
        )

    def predict(self, description: Array, evidence: Evidence) -> Prediction:
        log_odds, foreign = self.classifier_right.log_odds(description), self.no_class(description)
        possible = (foreign < SURELY_FOREIGN) & ~evidence.blank
        log_odds = np.where(possible, log_odds, HOPELESS)
        regressed = float(expit(log_odds).mean())
        agreement = np.mean(description["agrees"] * possible)
        own = float(self.witness_right(description).mean())
        health = own / self.clean_witness_accuracy
        kept = regressed / self.clean_accuracy
        ignored = float(
            expit((kept - health - LAG) / LAG_WIDTH) * expit((kept - MILD) / MILD_WIDTH)
        )
        first = regressed + ignored * (np.mean(self.unaided(description) * possible) - regressed)
        ahead = expit((own - regressed - LEAD) / LEAD_WIDTH)
        refuted = expit((REFUTED - agreement / (own * first + 1e-9)) / REFUTED_WIDTH)
        say = float(max(ahead * expit((health - LOST) / LOST_WIDTH), refuted))
        accuracy = float(first + say * (self._from_agreement(agreement) - first))

        both_lost = health < LOST and accuracy < LOST * self.clean_accuracy
        in_range = not (
            both_lost or foreign.mean() > 0.5 or self._unfamiliar(description, evidence)
        )
        chances = with_mean(log_odds, accuracy)
        spread = chances * (1 - chances)
        # Repeats of a frame are right or wrong together.
        noise = np.sum(np.bincount(evidence.frame_of, np.sqrt(spread)) ** 2) / len(chances) ** 2
        return Prediction(
            accuracy,
            variance=float(noise) + 0.5 / evidence.effective_size**2,
            in_range=in_range,
            per_image=chances,
            # The error grows where both models are unsure, and shrinks with agreement's weight.
            doubt=float((1 - own) * spread.mean() * (1 - say / 2)) ** 0.5 + MIN_DOUBT,
        )

    def _from_agreement(self, agreement: float) -> float:
        """Turn the share of images on which the two models agree into an accuracy.

        On clean data the witness's own errors hold agreement down, which is corrected for. On
        harder data the errors that the two models share make up for those, so the correction fades.
        """
        correction = self.clean_accuracy - self.clean_agreement
        faded = max(abs(correction) - max(self.clean_agreement - agreement, 0) / 2, 0)
        return float(np.clip(agreement + np.sign(correction) * faded, 0, 1))

    def _unfamiliar(self, description: Array, evidence: Evidence) -> bool:
        familiarity = description["familiarity"]
        slack = 3 * familiarity.std() / evidence.effective_size**0.5
        return bool(familiarity.mean() + slack < self.least_familiarity)
