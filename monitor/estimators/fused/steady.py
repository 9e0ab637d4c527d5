"""The posterior for a window that looks like the labelled images, in whatever class mix."""

from collections.abc import Sequence

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict
from scipy.optimize import brentq
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from monitor.estimators.base import Array
from monitor.estimators.classes.reference import ClassReference

FLOOR = 1e-4
"""Added to a probability before its logarithm is taken, so that no one opinion is final."""
MIX_ROUNDS, MIX_PRIOR_IMAGES = 12, 10
RECALL_PRIOR_IMAGES = 100
"""A class's usual recall counts as this many of a window's images. Fewer would chase noise."""
USUAL_WEIGHTS = (0.5, 0.25, 0.25)


def logs(probabilities: Tensor) -> Tensor:
    return (probabilities + FLOOR).log()


class Steady(BaseModel):
    """A logistic regression on several opinions, fitted on the user's labels.

    Opinions are (images, classes) probabilities: the classifier's, the witness's and its probe's.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    weights: list[float]
    biases: Array
    leads: Array
    """Added for the predicted class, so that the labelled images read as their true accuracy."""

    @classmethod
    def fit(cls, opinions: Sequence[Tensor], labels: Tensor, accuracy: float) -> "Steady":
        """Takes the accuracy that the labelled images should add up to."""
        classes, predicted = opinions[0].shape[1], opinions[0].argmax(1, keepdim=True)
        stacked, claims = logs(torch.stack([*opinions], 2)), one_hot(predicted[:, 0], classes)
        # The classifier knows how rare a class is, and the witness's opinions do not.
        rarity = (labels.bincount(minlength=classes) + 1 / classes).log() / 2
        offsets = [torch.zeros(size, requires_grad=True) for size in (3, classes, 1, classes)]
        optimiser = torch.optim.LBFGS(offsets, max_iter=60, line_search_fn="strong_wolfe")

        def terms() -> tuple[Tensor, Tensor, Tensor]:
            weights, biases, lead, leads = offsets
            return torch.tensor(USUAL_WEIGHTS) + weights, rarity + biases, lead + leads

        def loss() -> Tensor:
            optimiser.zero_grad()
            weights, biases, leads = terms()
            logits = stacked @ weights + biases + leads * claims
            penalties = zip((4, 0.5, 0.02, 2), offsets, strict=True)
            total = cross_entropy(logits, labels, reduction="sum")
            total = total + sum(strength * each.square().sum() for strength, each in penalties)
            total.backward()
            return total

        with torch.enable_grad():
            optimiser.step(loss)
        weights, biases, leads = (each.detach().numpy() for each in terms())

        def with_lead(lead: float) -> "Steady":
            return cls(weights=weights.tolist(), biases=biases, leads=leads + lead)

        def excess(lead: float) -> float:
            read = with_lead(lead).at_usual_mix(opinions).gather(1, predicted).mean()
            # No lead reaches an accuracy of 1, and no set of labels proves one.
            return float(read) - float(np.clip(accuracy, 1e-3, 1 - 0.5 / len(labels)))

        return with_lead(brentq(excess, -100, 100, xtol=1e-3))

    def at_usual_mix(self, opinions: Sequence[Tensor]) -> Tensor:
        logits = logs(torch.stack([*opinions], 2)) @ torch.tensor(self.weights)
        claims = one_hot(opinions[0].argmax(1), logits.shape[1])
        biases, leads = map(torch.from_numpy, (self.biases, self.leads))
        return (logits + biases + leads * claims).softmax(1)


def at_own_mix(posterior: Tensor, claims: Tensor, weights: Tensor, usual: ClassReference) -> Tensor:
    """Corrects a posterior for the window's own class mix and recalls.

    It estimates them by expectation-maximisation. `claims` is 1 at each image's predicted class.
    """
    mix, recalls = (torch.from_numpy(x).float() for x in (usual.mix, usual.rates.diagonal()))
    recalls, corrected = recalls.clamp(FLOOR, 1 - FLOOR), posterior
    for _ in range(MIX_ROUNDS):
        images, right = weights @ corrected, weights @ (corrected * claims)
        own = (right + RECALL_PRIOR_IMAGES * recalls) / (images + RECALL_PRIOR_IMAGES)
        by_answer = torch.where(claims > 0, own / recalls, (1 - own) / (1 - recalls))
        corrected = posterior * by_answer * (images / mix + MIX_PRIOR_IMAGES)
        corrected /= corrected.sum(1, keepdim=True)
    return corrected
