"""The mixer's inputs: opinions on each image's class, and signs of how far to trust them."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from monitor.estimators.base import Reference
from monitor.estimators.fused.reader import Examples, Reader
from monitor.estimators.fused.steady import FLOOR, MIX_ROUNDS, Steady, logs
from monitor.estimators.softmax import fit_temperature
from monitor.inference.top1 import Evidence

LISTED_CLASSES = 5
WINDOW_NEIGHBOURS = 5


@dataclass(frozen=True)
class Inputs:
    """What the mixer is told about a window. Each value is of the order of 1."""

    classes: Tensor
    """(n, listed): each image's likeliest classes, the predicted one first."""
    steady: Tensor
    """(n, listed): their probabilities if the window is like the labelled images."""
    shifts: Tensor
    """(3,): how far its mean has moved in either model's features, and how novel it is."""
    has_unlisted_classes: bool
    implied_accuracies: list[float]
    """The classifier's accuracy according to each of a few opinions."""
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
    steady: Steady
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

        def reader(name: str) -> tuple[Reader, Tensor]:
            first, second = (Examples(getattr(x.signals, name), x.labels) for x in (unseen, seen))
            return Reader.fit(first, second, classes)

        (witness, logits), (own, _) = reader("witness"), reader("features")
        classifier = (torch.from_numpy(unseen.signals.logits) / temperature).softmax(1)
        labels = torch.from_numpy(unseen.labels)
        return cls(
            temperature=temperature,
            witness=witness,
            own=own,
            steady=Steady.fit(classifier, logits.softmax(1), labels, reference.accuracy),
            labelled_images=reference.images,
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
        own = self.own.means.embed(signals.features)
        classifier = (torch.from_numpy(signals.logits) / self.temperature).softmax(1)
        votes = self._votes(classifier, seen, own, weights)
        steady, adapted = votes["steady"], votes["adapted"]
        predicted, verdict = torch.from_numpy(signals.predicted), adapted.argmax(1)
        claims = one_hot(predicted, classifier.shape[1]).float()
        support = sum(votes.values(), (len(votes) + 1) * claims)
        classes = support.topk(min(LISTED_CLASSES, claims.shape[1])).indices

        # A classifier that has collapsed onto one class is wrong about most of that class.
        usual = torch.from_numpy(self.steady.mix)
        claimed, found = (mean(each) + 0.1 * usual for each in (claims, adapted))
        upheld = (mean(claims * adapted) + 0.05 * usual) / claimed
        of_classes = {name: logs(each.gather(1, classes)) / 4 + 1 for name, each in votes.items()}
        of_classes |= {
            "predicted": claims.gather(1, classes),
            "adapted_share": adapted.gather(1, classes),
            "claimed": (claimed / usual).log().clamp(max=3)[classes],
            "found": (found / usual).log().clamp(max=3)[classes],
            "upheld": 2 * upheld[classes] - 1,
        }
        novelty = self.witness.novelty(seen, steady)
        of_images = {
            "novelty": (novelty / 2).asinh(),
            "own_novelty": (self.own.novelty(own, steady) / 2).asinh(),
            "hit": torch.from_numpy(evidence.hits).float(),
            "blank": torch.from_numpy(evidence.blank).float(),
            "best_classifier": classifier.amax(1),
            "best_witness": votes["centred"].amax(1),
        }
        shifts = [
            self.witness.shift(signals.witness, steady, weights),
            self.own.shift(signals.features, steady, weights),
            self.witness.excess_novelty(novelty, steady, weights),
        ]
        implied = {name: float(mean((each * claims).sum(1))) for name, each in votes.items()}
        neighbours = _neighbours(seen, frames, weights)

        def agreement(name: str, answers: Tensor) -> float:
            return _odds(mean(votes[name].argmax(1) == answers))

        def among_neighbours(answers: Tensor) -> float:
            return _odds(mean((answers[neighbours] == answers[:, None]).float().mean(1)))

        of_window = {
            "reference": _odds(self.accuracy),
            "witness_reference": _odds(self.witness.accuracy),
            "lead": self.steady.classifier_weight - self.steady.witness_weight,
            "shift": math.asinh(10 * shifts[0]) / 2,
            "own_shift": math.asinh(10 * shifts[1]) / 2,
            "mean_novelty": float(mean(of_images["novelty"])),
            "mean_own_novelty": float(mean(of_images["own_novelty"])),
            "steady_mean": _odds(implied["steady"]) - _odds(self.accuracy),
            "agreement": agreement("witness", predicted) - _odds(self.agreement),
            "adapted_agreement": agreement("adapted", predicted),
            "balanced_agreement": agreement("balanced", predicted),
            "own_agreement": agreement("own_adapted", verdict),
            "stability": agreement("balanced", votes["witness"].argmax(1)),
            "clustering": among_neighbours(verdict),
            "smoothness": among_neighbours(predicted),
            "skew": float((mean(claims) - usual).abs().sum()),
            "witness_skew": float((mean(adapted) - usual).abs().sum()),
            "top1": math.log((evidence.top1 + 0.05) / (self.top1 + 0.05)),
        }
        labelled = (self.labelled_images * usual).clamp(min=1)
        return Inputs(
            classes=classes,
            steady=steady.gather(1, classes),
            shifts=torch.tensor(shifts),
            has_unlisted_classes=claims.shape[1] > LISTED_CLASSES,
            implied_accuracies=[
                implied[x] for x in ("steady", "centred", "adapted", "own_adapted")
            ],
            label_noise=float((mean(steady).square() / labelled).sum()),
            of_classes=of_classes,
            of_images=of_images,
            of_window=of_window,
        )

    def _votes(
        self, classifier: Tensor, seen: Tensor, own: Tensor, weights: Tensor
    ) -> dict[str, Tensor]:
        """Returns each opinion's (n, classes) probabilities. `seen` is the witness's embedding."""
        witness, usual = self.witness.logits(seen).softmax(1), torch.from_numpy(self.steady.mix)
        centred = self.witness.means.without_drift(seen, weights)
        own_centred = self.own.means.without_drift(own, weights)
        recentred = seen - weights @ seen / weights.sum() + self.witness.centre_of(self.steady.mix)
        at_usual_mix = self.steady.at_usual_mix(classifier, witness)
        return {
            "classifier": classifier,
            "witness": witness,
            "steady": self.steady.at_own_mix(at_usual_mix, weights),
            "centred": self.witness.logits(centred).softmax(1),
            "adapted": self.witness.adapted(centred, weights),
            "balanced": _in_mix(self.witness.logits(recentred).softmax(1), usual, weights),
            "own_centred": self.own.logits(own_centred).softmax(1),
            "own_adapted": self.own.adapted(own_centred, weights),
            "own_balanced": _in_mix(classifier, usual, weights),
        }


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
