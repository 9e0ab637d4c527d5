"""The rows that a window's result has for its scored images."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

from scipy.special import softmax

from monitor.estimators.posterior import Posterior
from monitor.inference.top1 import Evidence
from monitor.sources.item import printable
from monitor.windows.window import Window
from storage.records import NO_CLASS_NAME, ImageResult


def image_results(
    window: Window, evidence: Evidence, posterior: Posterior | None, classes: Sequence[str]
) -> list[ImageResult]:
    signals, items = evidence.signals, [image.reading.item for image in window.scored]
    # `NO_CLASS` is -1, and so finds the last name.
    names, answers = [*classes, NO_CLASS_NAME], signals.predicted
    columns: dict[str, Any] = {
        "key": [printable(item.key) for item in items],
        "made_at": [item.made_at for item in items],
        "predicted": [names[label] for label in answers.tolist()],
        "confidence": softmax(signals.logits, axis=1).max(1).tolist(),
        "contrastive_hit": evidence.hits.tolist(),
    }
    if posterior:
        others, chances = posterior.likeliest_other(answers)
        columns["probability_correct"] = posterior.of(answers).tolist()
        columns["other_class"] = [names[label] for label in others.tolist()]
        columns["other_probability"] = chances.tolist()
    return list(map(ImageResult, *(columns.get(x, repeat(None)) for x in ImageResult._fields)))
