"""The posterior for a window that looks like the labelled images, in whatever class mix."""

from typing import Self

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict
from scipy.optimize import brentq
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from monitor.estimators.base import Array

FLOOR = 1e-4
"""Added to a probability before its logarithm is taken, so that no one opinion is final."""
MIX_ROUNDS, MIX_PRIOR_IMAGES = 12, 10


def logs(probabilities: Tensor) -> Tensor:
    return (probabilities + FLOOR).log()


class Steady(BaseModel):
    """A logistic regression on the two models' opinions, fitted on the user's labels."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    classifier_weight: float
    witness_weight: float
    lead: float
    """Added for the predicted class, so that the labelled images read as their true accuracy."""
    biases: Array
    mix: Array
    """The labelled images' class shares."""

    @classmethod
    def fit(cls, classifier: Tensor, witness: Tensor, labels: Tensor, accuracy: float) -> Self:
        """Takes both models' probabilities, and the accuracy that they should add up to."""
        classes = classifier.shape[1]
        opinions = torch.stack([logs(classifier), logs(witness)], 2)
        weights = torch.full((2,), 0.5, requires_grad=True)
        biases = torch.zeros(classes, requires_grad=True)
        optimiser = torch.optim.LBFGS([weights, biases], max_iter=50, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            misfit = cross_entropy(opinions @ weights + biases, labels, reduction="sum")
            total = misfit + 2 * (weights - 0.5).square().sum() + biases.square().sum() / 2
            total.backward()
            return total

        with torch.enable_grad():
            optimiser.step(loss)
        counts = labels.bincount(minlength=classes) + 1 / classes
        fitted = cls(
            classifier_weight=weights[0].item(),
            witness_weight=weights[1].item(),
            lead=0,
            biases=biases.detach().numpy(),
            mix=(counts / counts.sum()).numpy(),
        )

        def excess(lead: float) -> float:
            posterior = fitted.model_copy(update={"lead": lead}).at_usual_mix(classifier, witness)
            read = posterior.gather(1, classifier.argmax(1, keepdim=True)).mean()
            # No lead reaches an accuracy of 1, and no set of labels proves one.
            return float(read) - float(np.clip(accuracy, 1e-3, 1 - 0.5 / len(labels)))

        return fitted.model_copy(update={"lead": brentq(excess, -100, 100, xtol=1e-3)})

    def at_usual_mix(self, classifier: Tensor, witness: Tensor) -> Tensor:
        logits = self.classifier_weight * logs(classifier) + self.witness_weight * logs(witness)
        predicted = one_hot(classifier.argmax(1), classifier.shape[1])
        return (logits + torch.from_numpy(self.biases) + self.lead * predicted).softmax(1)

    def at_own_mix(self, posterior: Tensor, weights: Tensor) -> Tensor:
        """Estimates the window's class mix by expectation-maximisation, and corrects for it."""
        usual, corrected = torch.from_numpy(self.mix), posterior
        for _ in range(MIX_ROUNDS):
            corrected = posterior * (weights @ corrected / usual + MIX_PRIOR_IMAGES)
            corrected /= corrected.sum(1, keepdim=True)
        return corrected
