"""Simulated images with a rare class, a classifier's answers, and estimators of varied quality."""

from collections import defaultdict

import numpy as np
from scipy.special import softmax

from storage.records import Label, Population

NAMES = ["good", "scratch", "crack"]
MIX = np.array([0.8, 0.15, 0.05])
ESTIMATORS = ["right", "useless", "confidently wrong"]


def simulate(estimator, size=10_000, seed=0):
    """Returns every image with its label, and their summary."""
    chance, everyone = np.random.default_rng(seed), np.arange(size)
    true = chance.choice(3, size, p=MIX)

    def evidence(strength):
        return strength * (chance.normal(size=(size, 3)) + strength * np.eye(3)[true])

    seen = np.log(MIX) + evidence(2.2)
    predicted = seen.argmax(1)
    posterior = {
        "right": softmax(seen + evidence(3), axis=1),
        "useless": chance.dirichlet([1, 1, 1], size),
        # It is sure that wrong answers are right, and that a fifth of the right ones are wrong.
        "confidently wrong": 0.01
        + 0.97 * np.eye(3)[(predicted + (true == predicted) * (chance.random(size) < 0.2)) % 3],
    }[estimator]
    other = np.where(np.eye(3)[predicted], -1, posterior).argmax(1)
    own, others = posterior[everyone, predicted], posterior[everyone, other]
    images = [
        Label(1, at, 1, f"{at}.png", NAMES[predicted[at]], own[at], NAMES[true[at]])._replace(
            other_class=NAMES[other[at]], other_probability=others[at]
        )
        for at in range(size)
    ]
    answers = {
        name: (int((predicted == at).sum()), own[predicted == at].sum())
        for at, name in enumerate(NAMES)
    }
    cells = defaultdict(float)
    for each in images:
        cells[each.other_class, each.predicted] += each.other_probability
    mistakes = [(*cell, total) for cell, total in cells.items()]
    return images, Population(size, 0, 1, own.mean(), own.mean(), 0, answers, mistakes)
