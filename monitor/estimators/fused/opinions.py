"""The mixer's inputs: opinions on each image's class, and signs of how far to trust them."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from monitor.estimators.base import Reference
from monitor.estimators.classes.reference import ClassReference
from monitor.estimators.fused.probe import Probe
from monitor.estimators.fused.reader import Examples, Reader
from monitor.estimators.fused.steady import FLOOR, MIX_ROUNDS, Steady, at_own_mix, logs
from monitor.estimators.softmax import fit_temperature
from monitor.inference.top1 import Evidence

LISTED_CLASSES = 5
WINDOW_NEIGHBOURS = 12
UNFAMILIAR = 2.5
"""An image is so at this many standard deviations of novelty."""
STRANGE_CLUSTER = 0.9
"""The novelty of a whole neighbourhood, which lone outliers among healthy images do not reach."""


@dataclass(frozen=True)
class Inputs:
    """What the mixer is told about a window. Each value is of the order of 1."""

    classes: Tensor
    """(n, listed): each image's likeliest classes, the predicted one first."""
    steady: Tensor
    """(n, listed): their probabilities if the window is like the labelled images."""
    shifts: Tensor
    """(5,): how far its mean has moved in either model's features, its novelty, its vagueness, and
    its share of images in strange clusters. Each is 0 where chance explains it."""
    unfamiliar_share: float
    has_unlisted_classes: bool
    confidence: float
    """The classifier's mean top probability, after temperature scaling."""
    label_noise: float
    """1 / how many labelled images the reference is worth, in this window's class mix."""
    of_classes: dict[str, Tensor]
    """Each (n, listed)."""
    of_images: dict[str, Tensor]
    """Each (n,)."""
    of_window: dict[str, float]


class Opinions(BaseModel):
    """All that `fused` has learnt from one model's labelled images. It computes `Inputs`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    temperature: float
    witness: Reader
    own: Reader
    """It reads the classifier's own features."""
    probe: Probe
    """It reads the witness's features."""
    steady: Steady
    classes: ClassReference
    labelled_images: int
    accuracy: float
    """The classifier's, on the labelled images."""
    agreement: float
    """The share on which the witness agreed with it."""
    top1: float

    @classmethod
    def fit(cls, reference: Reference) -> Self:
        unseen, seen = reference.unseen_and_seen()
        classes, temperature = unseen.signals.logits.shape[1], fit_temperature(unseen)

        def examples(name: str) -> tuple[Examples, Examples]:
            first, second = (Examples(getattr(x.signals, name), x.labels) for x in (unseen, seen))
            return first, second

        witness, logits = Reader.fit(*examples("witness"), classes)
        own, _ = Reader.fit(*examples("features"), classes)
        probe, probed = Probe.fit(
            *examples("witness"), witness.means.centre, witness.means.scale, classes
        )
        classifier = (torch.from_numpy(unseen.signals.logits) / temperature).softmax(1)
        opinions = (classifier, logits.softmax(1), probed.softmax(1))
        steady = Steady.fit(opinions, torch.from_numpy(unseen.labels), reference.accuracy)
        return cls(
            temperature=temperature,
            witness=witness,
            own=own,
            probe=probe,
            steady=steady,
            classes=ClassReference.of(steady.at_usual_mix(opinions).numpy(), unseen, reference),
            labelled_images=len(reference.known),
            accuracy=reference.accuracy,
            agreement=float((classifier.argmax(1) == logits.argmax(1)).float().mean()),
            top1=reference.top1,
        )

    def __call__(self, evidence: Evidence) -> Inputs:
        signals, frames = evidence.signals, torch.from_numpy(evidence.frame_of)
        # Repeats of a frame are one observation of the domain.
        weights = 1 / frames.bincount()[frames]

        def mean(values: Tensor) -> Tensor:
            return weights @ values.float() / weights.sum()

        seen = self.witness.means.embed(signals.witness)
        witness = self.witness.logits(seen).softmax(1)
        classifier = (torch.from_numpy(signals.logits) / self.temperature).softmax(1)
        probed, predicted = self.probe.logits(signals.witness), torch.from_numpy(signals.predicted)
        claims = one_hot(predicted, classifier.shape[1]).float()
        steady = self.steady.at_usual_mix((classifier, witness, probed.softmax(1)))
        steady = at_own_mix(steady, claims, weights, self.classes)
        votes = {"classifier": classifier, "steady": steady}
        votes |= self._in_new_domain(seen, self.own.means.embed(signals.features), weights)
        votes["probe"] = self.probe.without_drift(probed, mean(votes["centred"]), weights).softmax(
            1
        )
        verdict = votes["adapted"].argmax(1)
        support = sum(votes.values(), (len(votes) + 1) * claims)
        classes = support.topk(min(LISTED_CLASSES, claims.shape[1])).indices

        usual = torch.from_numpy(self.classes.mix)
        of_classes = {name: logs(each.gather(1, classes)) / 4 + 1 for name, each in votes.items()}
        # A classifier that has collapsed onto one class is wrong about most of that class.
        of_classes["claimed"] = (mean(claims) / usual + 0.1).log().clamp(max=3)[classes]
        # Where one class is most of the labels, a few wrong opinions outnumber a rare class.
        chance = float(usual.square().sum())
        rarity = lopsidedness(chance) * (len(usual) * usual + 0.05).log().clamp(max=1.5) / 2
        of_classes["usual"] = rarity[classes]
        # Signs are pooled over similar images, so that each part of a mixed window has its own.
        novelty, neighbours = self.witness.novelty(seen, steady), _neighbours(seen, frames, weights)
        of_images = {
            "novelty": (novelty / 2).asinh()[neighbours].mean(1),
            "clarity": 2 * witness.amax(1)[neighbours].mean(1) - 1,
            "rarity": rarity[predicted],
        }
        shifts = [
            self.witness.shift(signals.witness, steady, weights),
            self.own.shift(signals.features, steady, weights),
            self.witness.excess(novelty, steady, weights),
            self.witness.excess(self.witness.vagueness(seen, steady), steady, weights),
            3 * max(float(mean(of_images["novelty"] > STRANGE_CLUSTER)) - 0.01, 0),
        ]
        confidence = float(mean(classifier.amax(1)))
        of_window = {
            "reference": _odds(self.accuracy),
            "chance": chance,
            "shift": math.asinh(10 * shifts[0]) / 2,
            "confidence": _odds(confidence) - _odds(self.accuracy),
            "agreement": _odds(mean(witness.argmax(1) == predicted)) - _odds(self.agreement),
            "stability": _odds(mean(witness.argmax(1) == votes["balanced"].argmax(1))),
            "clustering": _odds(mean((verdict[neighbours] == verdict[:, None]).float().mean(1))),
            "top1": math.log((evidence.top1 + 0.05) / (self.top1 + 0.05)),
        }
        labelled = (self.labelled_images * usual).clamp(min=1)
        return Inputs(
            classes=classes,
            steady=steady.gather(1, classes),
            shifts=torch.tensor(shifts),
            unfamiliar_share=float(mean(novelty > UNFAMILIAR)),
            has_unlisted_classes=claims.shape[1] > LISTED_CLASSES,
            confidence=confidence,
            label_noise=float((mean(steady).square() / labelled).sum()),
            of_classes=of_classes,
            of_images=of_images,
            of_window=of_window,
        )

    def _in_new_domain(self, seen: Tensor, own: Tensor, weights: Tensor) -> dict[str, Tensor]:
        """Returns (n, classes) probabilities from four ways to undo a drift of the embeddings."""
        centred = self.witness.means.without_drift(seen, weights)
        recentred = seen - weights @ seen / weights.sum() + self.witness.centre_of(self.classes.mix)
        usual = torch.from_numpy(self.classes.mix)
        return {
            "centred": self.witness.logits(centred).softmax(1),
            "adapted": self.witness.adapted(centred, weights),
            "balanced": _in_mix(self.witness.logits(recentred).softmax(1), usual, weights),
            "own_centred": self.own.logits(self.own.means.without_drift(own, weights)).softmax(1),
        }


def lopsidedness(chance: float) -> float:
    """From the accuracy of guessing: 0 unless one class is most of the labels, and 1 if all."""
    return max(2 * chance - 1, 0)


def _in_mix(chances: Tensor, mix: Tensor, weights: Tensor) -> Tensor:
    """Scales each class until the window has the given class mix (Sinkhorn's iteration)."""
    chances = chances + FLOOR
    for _ in range(MIX_ROUNDS):
        chances = chances * (mix / (weights @ chances))
        chances /= chances.sum(1, keepdim=True)
    return chances


def _neighbours(embedded: Tensor, frames: Tensor, weights: Tensor) -> Tensor:
    """Returns each image's nearest images in the window, other frames before its own repeats."""
    centred = normalize(embedded - weights @ embedded / weights.sum())
    closeness = centred @ centred.T - 4 * (frames[:, None] == frames)
    return closeness.topk(min(WINDOW_NEIGHBOURS, len(frames))).indices


def _odds(share: float | Tensor) -> float:
    return float(torch.as_tensor(share).logit(0.01)) / 2
