"""The verdict on a new bundle: how good the model is, what will be caught, and what to label."""

import math
import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from alerts.rules import MOST_CLASSES_BY_DEFAULT
from alerts.wording import first_few, quoted
from monitor.calibration import smallest_drops
from monitor.calibration.result import MIN_TRUSTED_R, Summary
from monitor.reporting.tables import percent, table
from storage.records import BAD_DROP

ENOUGH_LABELS = 50
CLASSES_SHOWN = 10
"""Of a model with many classes: those with the lowest recall."""
WIDTH = 100


class Verdict:
    """What `attach`, `train` and `calibrate` say of a calibration, in a few lines."""

    def __init__(self, summary: Summary, names: Sequence[str]) -> None:
        self._summary, self._names, self._baseline = summary, names, summary.baseline
        self._tested, self._right = summary.classes.tested
        self._drops = smallest_drops.recall_drops(self._baseline)
        self._many = len(names) > MOST_CLASSES_BY_DEFAULT

    def __str__(self) -> str:
        parts = [_wrapped(self._accuracy()), self._table()]
        return "\n\n".join([*parts, _wrapped(self._what_is_caught()), _wrapped(self._advice())])

    def _accuracy(self) -> Iterator[str]:
        summary, folder, mix = self._summary, self._summary.classes.mix, self._baseline.mix
        yield (
            f"Reference accuracy: {percent(summary.reference_accuracy)} on "
            f"{summary.held_out_images} held-out images. {self._commonest(folder)}"
        )
        accuracy = self._baseline.accuracy
        if summary.mix:
            yield f"At the class mix of --mix it is {percent(accuracy)}. {self._commonest(mix)}"
        if accuracy < mix.max() + 0.05:
            yield "Accuracy says little here, so watch each class's recall and precision."

    def _commonest(self, mix: np.ndarray) -> str:
        name = quoted(self._names[int(mix.argmax())])
        return f"Always answering {name} would score {percent(float(mix.max()))}."

    def _table(self) -> str:
        shown, pooled = np.arange(len(self._names)), smallest_drops.windows_pooled(self._baseline)
        if self._many:
            shown = np.argsort((self._right + 1) / (self._tested + 1), stable=True)[:CLASSES_SHOWN]
        rows = [
            (
                self._names[at],
                self._tested[at],
                percent(self._right[at] / self._tested[at] if self._tested[at] else None),
                _points(self._drops[at], pooled[at] * smallest_drops.WINDOW),
            )
            for at in map(int, shown)
        ]
        first = f"weakest of {len(self._names)} classes" if self._many else "class"
        return table((first, "images", "recall", "smallest drop in recall that is caught"), rows)

    def _what_is_caught(self) -> Iterator[str]:
        fused, window = self._summary.fused, smallest_drops.WINDOW
        drop = smallest_drops.accuracy_drop(self._baseline, fused.shift_error)
        caught = f"Smallest drop in accuracy that is caught: {_points(drop, 2 * window)}."
        if not drop <= BAD_DROP:
            caught += " Before that, `unverified` may ask for labels."
        yield caught
        mix = "" if self._summary.mix else ", at the labelled folder's class mix (see --mix)"
        yield (
            f"These hold for the default rules and windows of {window}{mix}. Images of a new kind "
            "that the model and the witness both miss can go unnoticed."
        )
        if self._many:
            yield "With so many classes, only those named in alerts.classes get rules of their own."
        elif blind := self._named(~(self._drops <= self._baseline.rates.diagonal() / 2)):
            yield (
                f"The recall of {blind} could halve with no alert: the witness cannot see enough "
                "of those misses. Check it on labels from `monitor sample`, and set `class_share`."
            )
        if fused.r < MIN_TRUSTED_R:
            yield (
                f"On synthetic shifts the estimate hardly followed the truth (r = {fused.r:.2f}). "
                "When the images change, trust labels over the estimate."
            )

    def _advice(self) -> Iterator[str]:
        lacking = (ENOUGH_LABELS - self._tested).clip(0)
        if lacking.any():
            fewest = np.argsort(-lacking, stable=True)[: np.count_nonzero(lacking)].tolist()
            wanted = first_few([f"{lacking[at]} of {quoted(self._names[at])}" for at in fewest])
            yield f"To do better, label more images and run `monitor calibrate`: {wanted}."
            return
        weakest = int(np.nan_to_num(self._drops, nan=1).argmax())
        yield (
            f"To do better, label {self._tested[weakest]} more images of "
            f"{quoted(self._names[weakest])}, taken at random, and run `monitor calibrate`."
        )

    def _named(self, chosen: np.ndarray) -> str:
        return ", ".join(quoted(self._names[at]) for at in map(int, np.flatnonzero(chosen)))


def estimator_table(summary: Summary, frozen: bool) -> str:
    rows = [
        (
            fit.name,
            f"{fit.r:.2f}",
            f"{100 * fit.held_out_error:.1f} points",
            "" if fit.trusted(frozen) else "fitted badly",
        )
        for fit in summary.estimators
    ]
    return table(("estimator", "r", "held-out error", ""), rows)


def _points(drop: float, images: float) -> str:
    return (
        "none" if math.isnan(drop) else f"{math.ceil(100 * drop)} points, in {images:,.0f} images"
    )


def _wrapped(sentences: Iterator[str]) -> str:
    return "\n".join(textwrap.fill(each, WIDTH) for each in sentences)
