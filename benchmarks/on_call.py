"""Counts false alarms and missed drops, and measures the intervals that late labels give.

It uses the models and forward passes that `benchmarks.accuracy` keeps in WORK, and makes them if
they are missing.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import NormalDist

import click
import numpy as np

from alerts.rules import Observation
from alerts.transitions import States
from benchmarks.accuracy.stages import Measurements, Stages
from benchmarks.accuracy.suites import SEEDS, SUITES
from monitor.bundle.bundle import Bundle
from monitor.calibration.calibrate import calibrate
from monitor.config.alert_rules import policy_for
from monitor.config.settings import StreamSettings
from monitor.imaging.loading import Reading
from monitor.imaging.look import MEASURES
from monitor.inference.signals import Labelled, Signals
from monitor.labels.combining import combine, wilson
from monitor.models.device import pick_device
from monitor.reporting.tables import table
from monitor.sources.item import Item
from monitor.windows.scorer import Scored, Scorer
from monitor.windows.window import Measured, Window

SIZE, HEALTHY_WITHIN, DROP, CONCENTRATION = 500, 0.03, 0.10, 0.3
HEALTHY_WINDOWS, DROP_TRIALS, FAULT_TRIALS, LABEL_TRIALS, LABELS = 334, 100, 20, 2000, 50
"""Of each kind, for each calibration."""
POLICY = policy_for(StreamSettings())
Z_90 = NormalDist().inv_cdf(0.95)


@dataclass
class Bench:
    """Draws healthy and faulty windows from measured images, and runs the alert rules on them."""

    scorer: Scorer
    measured: Measurements
    random: np.random.Generator

    def score(self, images: Labelled) -> Scored:
        reading = Reading(Item("", 0), look=(0,) * len(MEASURES))
        rows = [Measured(reading, images.signals, row) for row in range(len(images))]
        return self.scorer.score(Window(scored=rows))

    def after(self, states: States, images: Labelled) -> States:
        return POLICY.advance(states, Observation(self.score(images).result), 0)

    def plain(self) -> Labelled:
        return self.measured.test.take(self.random.permutation(len(self.measured.test))[:SIZE])

    def skewed(self) -> Labelled:
        test = self.measured.test
        classes = [np.flatnonzero(test.labels == label) for label in np.unique(test.labels)]
        shares = self.random.dirichlet([CONCENTRATION] * len(classes))
        counts = zip(classes, self.random.multinomial(SIZE, shares), strict=True)
        return test.take(
            np.concatenate([np.resize(self.random.permutation(rows), n) for rows, n in counts])
        )

    def repeated(self) -> Labelled:
        """A window in which each frame repeats, on average from 2 to 20 times in a row."""
        runs = self.random.geometric(1 / self.random.uniform(2, 20), SIZE)
        return self.plain().take(np.repeat(np.arange(SIZE), runs)[:SIZE])

    def healthy(self, draw: Callable[[], Labelled]) -> Iterator[Labelled]:
        while True:
            images = draw()
            if abs(images.correct.mean() - self.scorer.reference_accuracy) <= HEALTHY_WITHIN:
                yield images

    def dropped(self, shifted: Labelled) -> Labelled:
        """A clean window with just enough shifted images to lower its true accuracy by `DROP`."""
        while True:
            clean, other = self.plain(), shifted.take(self.random.permutation(len(shifted))[:SIZE])
            gains = other.correct.astype(int) - clean.correct.astype(int)
            truths = (clean.correct.sum() + np.cumsum(gains)) / SIZE
            if (enough := truths <= self.scorer.reference_accuracy - DROP).any():
                rows = np.arange(SIZE)
                parts = [
                    other.take(rows[: enough.argmax() + 1]),
                    clean.take(rows[enough.argmax() + 1 :]),
                ]
                signals = Signals.join([each.signals for each in parts])
                return Labelled(signals, np.concatenate([each.labels for each in parts]))


def _firing(states: States) -> set[str]:
    return {rule for rule, state in states.items() if state.firing}


def alert_trials(bench: Bench) -> Iterator[tuple[str, bool]]:
    """Each trial's name, and whether an alert began in it."""
    kinds = {"plain": bench.plain, "skewed": bench.skewed, "repeats": bench.repeated}
    for name, draw in kinds.items():
        states: States = {}
        for images in islice(bench.healthy(draw), HEALTHY_WINDOWS):
            before, states = _firing(states), bench.after(states, images)
            yield f"healthy, {name}", bool(_firing(states) - before)
    line = bench.scorer.reference_accuracy - DROP
    for name, shifted in (bench.measured.targets | bench.measured.mild).items():
        for _ in range(DROP_TRIALS if shifted.correct.mean() < line else 0):
            first = bench.after({}, bench.dropped(shifted))
            second = bench.after(first, bench.dropped(shifted))
            yield f"drop, {name}", bool(_firing(first) | _firing(second))
    blank = bench.measured.classless["blank"]
    for _ in range(FAULT_TRIALS):
        covered = blank.take(bench.random.integers(len(blank), size=SIZE))
        yield "covered lens", bool(_firing(bench.after({}, covered)))
        stuck = bench.plain().take(np.zeros(SIZE, np.intp))
        yield "stuck frame", bool(_firing(bench.after({}, stuck)))


def label_trials(bench: Bench, images: Labelled) -> list[list[float]]:
    """Draws samples of labels, and returns a row for each.

    A row says whether our interval holds the truth and gives its half-width, then does the same for
    the interval from the labels alone.
    """
    windows = np.array_split(np.arange(len(images)), max(1, round(len(images) / SIZE)))
    rows = [row for each in windows for row in bench.score(images.take(each)).images]
    chances, right = np.array([row.probability_correct for row in rows]), images.correct
    trials = []
    for _ in range(LABEL_TRIALS):
        at = bench.random.choice(len(images), LABELS, replace=False)
        ours = combine(right[at], chances[at], chances.mean(), len(images))
        alone = wilson(right[at].mean(), LABELS / (1 - LABELS / len(images)), Z_90)
        trials.append(
            [
                x
                for _, low, high in (ours, alone)
                for x in (low <= right.mean() <= high, (high - low) / 2)
            ]
        )
    return trials


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--suite", "chosen", multiple=True, type=click.Choice([each.name for each in SUITES]))
@click.option("--seed", default=0, show_default=True, help="For drawing windows and samples.")
@click.option("--quick", is_flag=True, help="One calibration of each model, and not three.")
def main(data: Path, work: Path, chosen: tuple[str, ...], seed: int, quick: bool) -> None:
    work.mkdir(parents=True, exist_ok=True)
    alerts: Counter[tuple[str, str, bool]] = Counter()
    labelled: dict[str, list[list[float]]] = {}
    for suite in (each for each in SUITES if each.name in chosen or not chosen):
        stages = Stages(suite, data, work, pick_device())
        for run in SEEDS[:1] if quick else SEEDS:
            calibration_sets = stages.calibration_sets(run)
            scorer = Scorer(Bundle("", stages.classifier, calibrate(calibration_sets, run.seed)))
            random = np.random.default_rng([seed, run.seed])
            bench = Bench(scorer, stages.measurements(calibration_sets.witness), random)
            if suite.name == "pacs":
                for name, images in bench.measured.targets.items():
                    labelled.setdefault(name, []).extend(label_trials(bench, images))
            else:
                alerts.update((suite.name, *trial) for trial in alert_trials(bench))
    counts = [
        (*trial, alerts[*trial, True], alerts[*trial, True] + alerts[*trial, False])
        for trial in dict.fromkeys(key[:2] for key in alerts)
    ]
    click.echo(table(("suite", "trial", "fired", "of"), counts) + "\n")
    means = [
        (name, *(f"{100 * x:.1f}" for x in np.mean(each, 0))) for name, each in labelled.items()
    ]
    headers = ("target", "coverage", "half-width", "labels alone: coverage", "half-width")
    click.echo(table(headers, means))


if __name__ == "__main__":
    main()
