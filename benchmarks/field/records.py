"""Each window of the benchmark as the mixer sees it, with the truth and the baselines' answers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks.field.runs import Run
from benchmarks.field.windows import TARGET, cases
from monitor.calibration.trials import draw_trials
from monitor.estimators.fused.opinions import Inputs, Opinions
from monitor.estimators.registry import ESTIMATORS
from monitor.inference.top1 import Matcher


@dataclass(frozen=True)
class Record:
    """One window: where it is from, the mixer's inputs, and the truth."""

    suite: str
    """The family of suites, which is what is left out."""
    source: str
    classifier: str
    local: bool
    condition: str
    data: str
    reference: float
    labelled_images: int
    frame_of: NDArray[np.intp]
    in_range: bool
    inputs: Inputs
    labels: NDArray[np.int64]
    baselines: dict[str, float]
    """Their estimates, for a plain window of a real target."""

    @property
    def pair(self) -> tuple[str, ...]:
        return self.source, self.classifier, self.data

    @property
    def truth(self) -> float:
        return float(np.mean(self.inputs.classes[:, 0].numpy() == self.labels))


def records_of(run: Run, seed: int) -> list[Record]:
    sets, model = run.calibration_sets, run.model
    match = Matcher.of(sets.bank.signals, sets.clean.signals)
    reference = sets.reference(match)
    opinions, baselines = Opinions.fit(reference), {}
    # The baselines use no witness, so a second kind of witness would only repeat them.
    if not run.local and not run.known:
        trials = list(draw_trials(sets, match, np.random.default_rng(seed)))
        for name, kind in ESTIMATORS.items():
            if not kind.needs_witness and not kind.needs_rotations:
                prepared = kind.prepare(reference)
                descriptions = [prepared.describe(trial.evidence) for trial in trials]
                baselines[name] = prepared.fitted(descriptions, trials)
    records, suite = [], model.images.suite
    for case in cases(run, seed):
        evidence, asked = match(case.images.signals), baselines if case.condition == TARGET else {}
        records.append(
            Record(
                *(suite.family, f"{suite.name}/{model.source}", model.kind.name, run.local),
                *(case.condition, case.data, opinions.accuracy, opinions.labelled_images),
                frame_of=evidence.frame_of,
                in_range=not evidence.shows_nothing,
                inputs=opinions(evidence),
                labels=case.images.labels,
                baselines={name: each(evidence).accuracy for name, each in asked.items()},
            )
        )
    return records
