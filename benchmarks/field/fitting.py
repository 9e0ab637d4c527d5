"""Fits the mixer on the benchmark's windows, and its error on suites that it has not seen."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor, nn

from benchmarks.field import windows
from benchmarks.field.records import Record
from monitor.estimators.base import Prediction
from monitor.estimators.fused.estimator import predicted
from monitor.estimators.fused.mixer import SIGNS_OF_DOUBT, Mixer, Names, Stacked, half_width, weigh
from monitor.estimators.fused.opinions import LISTED_CLASSES
from monitor.estimators.interval import COVERAGE, Z

MEMBERS, HIDDEN, STEPS = 5, 12, 600
WINDOWS_A_STEP, IMAGES_A_STEP, IMAGES_KEPT = 48, 64, 256
WINDOW_LOSS = 5
"""The weight of the error in a window's accuracy, beside that of each image's log loss."""
SHARES = {
    windows.TARGET: 3,
    windows.SKEWED: 2,
    windows.EASY: 2,
    windows.MIXED: 1,
    windows.SMALL: 0.5,
    windows.SYNTHETIC: 2,
    windows.UNSHIFTED: 2,
    windows.UNSHIFTED_SKEWED: 1,
    windows.RARE: 1.5,
    windows.RARE_ALONE: 0.3,
    windows.RARE_UNSHIFTED: 0.3,
    windows.STRANGERS: 0.3,
    windows.NONE: 0.15,
    # More of these makes the mixer take a new domain's images for unknown classes.
    windows.WITHHELD: 0.15,
}
"""How often each condition is drawn. Every suite is drawn equally often."""
TWO_CLASS_WEIGHT = 0.4
REAL_SHIFTS = (windows.TARGET, windows.SKEWED, windows.MIXED, windows.RARE)


def all_names(record: Record) -> Names:
    groups = {kind: vars(record.inputs)[kind] for kind in Names.model_fields}
    return Names(**{kind: list(each) for kind, each in groups.items()})


def predict(mixer: Mixer, record: Record) -> Prediction:
    return predicted(mixer, [record.inputs], np.arange(len(record.labels)), record.frame_of)


class Fitting:
    """Fits mixers on all suites but those that are left out."""

    def __init__(
        self, records: Sequence[Record], members: int = MEMBERS, steps: int = STEPS
    ) -> None:
        self._records, self._members, self._steps = records, members, steps
        self._names = names = all_names(records[0])
        self.suites = list(dict.fromkeys(record.suite for record in records))
        torch.manual_seed(0)
        samples = [_sampled(record, names) for record in records]
        *tensors, self._slots = (torch.stack(each) for each in zip(*samples, strict=True))
        self._windows = Stacked(*tensors)
        self.without_doubt = cache(self._without_doubt)

    def mixer(self, left_out: frozenset[str] = frozenset()) -> Mixer:
        """Its doubt is fitted on each remaining suite's errors under a mixer without that suite."""
        seen: list[tuple[Record, Mixer]] = [
            (record, self.without_doubt(left_out | {record.suite}))
            for record in self._records
            if record.suite not in left_out and record.condition in REAL_SHIFTS
        ]
        return self.without_doubt(left_out).model_copy(update={"doubt": _fit_doubt(seen)})

    def _without_doubt(self, left_out: frozenset[str]) -> Mixer:
        chances = _shares(self._records) * torch.tensor(
            [x.suite not in left_out for x in self._records]
        )
        members = [self._member(chances, seed) for seed in range(self._members)]
        rounded = [[each.double().round(decimals=3).tolist() for each in one] for one in members]
        return Mixer(names=self._names, members=rounded, doubt=[0.0] * SIGNS_OF_DOUBT)

    def _member(self, chances: Tensor, seed: int) -> list[Tensor]:
        torch.manual_seed(seed)
        hidden = nn.Linear(self._windows.of_images.shape[-1], HIDDEN)
        output = nn.Linear(HIDDEN, len(self._names.of_classes) + 2)
        output.weight.data *= 0.1
        output.bias.data[:-2], output.bias.data[-2:] = 0.47, 0
        shift = torch.full(self._windows.shifts.shape[-1:], 3.0, requires_grad=True)
        weights = [hidden.weight, hidden.bias, output.weight, output.bias, shift]
        groups = [
            {"params": [hidden.weight, output.weight], "weight_decay": 0.1},
            {"params": [hidden.bias, output.bias, shift], "weight_decay": 0},
        ]
        optimiser = torch.optim.AdamW(groups, 0.02)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.02, self._steps)
        for _ in range(self._steps):
            chosen = torch.multinomial(chances, WINDOWS_A_STEP, replacement=True)
            first = int(torch.randint(IMAGES_KEPT - IMAGES_A_STEP, ()))
            rows = slice(first, first + IMAGES_A_STEP)
            batch = Stacked(
                *(x[chosen, rows] if x.shape[1] > 1 else x[chosen] for x in self._windows)
            )
            optimiser.zero_grad()
            _loss(weights, batch, self._slots[chosen, rows]).backward()
            optimiser.step()
            schedule.step()
        return [each.detach() for each in weights]


def _loss(weights: Sequence[Tensor], batch: Stacked, slots: Tensor) -> Tensor:
    """The mixer must be right alone, on unshifted windows too: that anchors it for mild shifts."""

    def log_loss(probabilities: Tensor) -> Tensor:
        return -(probabilities.gather(2, slots[..., None]) + 1e-4).log().mean()

    alone, change = weigh(weights, batch)
    errors = (alone[..., 0] - (slots == 0).float()).mean(1)
    of_windows = (errors.square() + 0.03**2).sqrt().mean()
    return (
        log_loss(alone)
        + WINDOW_LOSS * of_windows
        + 0.3 * log_loss(batch.steady.lerp(alone, change))
    )


def _sampled(record: Record, names: Names) -> tuple[Tensor, ...]:
    """Returns `Stacked` for a fixed number of a window's images, and then their true slots."""
    labels = torch.from_numpy(record.labels)
    listed = record.inputs.classes == labels[:, None]
    unlisted = torch.where(labels < 0, LISTED_CLASSES + 1, LISTED_CLASSES)
    slots = torch.where(listed.any(1), listed.float().argmax(1), unlisted)
    rows = torch.randperm(len(labels))[torch.arange(IMAGES_KEPT) % len(labels)]
    return (*(x[rows] if len(x) > 1 else x for x in Stacked.of(record.inputs, names)), slots[rows])


def _shares(records: Sequence[Record]) -> Tensor:
    counts = Counter((record.suite, record.condition) for record in records)
    shares = [SHARES[x.condition] / counts[x.suite, x.condition] for x in records]
    return torch.tensor(shares) * torch.tensor([TWO_CLASS_WEIGHT if x.rare else 1 for x in records])


def _fit_doubt(seen: Sequence[tuple[Record, Mixer]]) -> list[float]:
    """A quantile regression of the absolute error on the signs of doubt.

    It is of logarithms, or the narrow intervals of strong classifiers would hardly count.
    """
    rows = []
    for record, mixer in seen:
        mixed, prediction = mixer(record.inputs), predict(mixer, record)
        error, noise = abs(prediction.accuracy - record.truth), Z * prediction.variance**0.5
        rows.append([error, noise, mixed.change, *mixed.signs_of_doubt.tolist()])
    table, shares = torch.tensor(rows).double(), _shares([record for record, _ in seen]).double()
    (errors, noises, changes), signs = table.T[:3], table[:, 3:]

    def pinball(weights: np.ndarray) -> float:
        widths = half_width(changes, signs, torch.from_numpy(weights)).hypot(noises)
        missed = ((errors + 1e-4) / widths).log()
        return float(shares @ torch.maximum(COVERAGE * missed, (COVERAGE - 1) * missed))

    best = minimize(pinball, np.ones(SIGNS_OF_DOUBT), method="Powell", tol=1e-6)
    return [round(float(each), 3) for each in best.x]
