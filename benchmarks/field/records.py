"""Each window of the benchmark as the mixer sees it, with the truth and the baselines' answers."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks.field.runs import Run
from benchmarks.field.windows import TARGET, Case, cases
from monitor.calibration.trials import draw_trials
from monitor.estimators.base import Estimator
from monitor.estimators.classes.reference import ClassReference
from monitor.estimators.fused.opinions import Inputs
from monitor.estimators.registry import ESTIMATORS
from monitor.inference.top1 import Evidence


@dataclass(frozen=True)
class Record:
    """One window: where it is from, the mixer's inputs, and the truth."""

    suite: str
    """The family of suites, which is what is left out."""
    source: str
    classifier: str
    local: bool
    rare: bool
    """Whether there are two classes, of which the second is rare."""
    condition: str
    data: str
    reference: float
    labelled_images: int
    classes: ClassReference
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
    def predicted(self) -> NDArray[np.intp]:
        return self.inputs.classes[:, 0].numpy()

    @property
    def truth(self) -> float:
        return float(np.mean(self.predicted == self.labels))


def records_of(run: Run, seed: int) -> list[Record]:
    sets, match, reference, baselines = run.calibration_sets, run.match, run.reference, {}
    # The baselines use no witness, so a second kind of witness would only repeat them.
    if not (run.local or run.known or run.rare):
        trials = list(draw_trials(sets, match, np.random.default_rng(seed)))
        for name, kind in ESTIMATORS.items():
            if not kind.needs_witness and not kind.needs_rotations:
                prepared = kind.prepare(reference)
                descriptions = [prepared.describe(trial.evidence) for trial in trials]
                baselines[name] = prepared.fitted(descriptions, trials)
    return [
        record_of(
            run, case, match(case.images.signals), baselines if case.condition == TARGET else {}
        )
        for case in cases(run, seed)
    ]


def record_of(
    run: Run, case: Case, evidence: Evidence, baselines: Mapping[str, Estimator]
) -> Record:
    model, suite, opinions = run.model, run.model.images.suite, run.opinions
    return Record(
        suite=suite.family,
        source=f"{suite.name}/{model.source}",
        classifier=model.kind.name,
        local=run.local,
        rare=bool(run.rare),
        condition=case.condition,
        data=case.data,
        reference=opinions.accuracy,
        labelled_images=opinions.labelled_images,
        classes=opinions.classes,
        frame_of=evidence.frame_of,
        in_range=not evidence.shows_nothing,
        inputs=opinions(evidence),
        labels=case.images.labels,
        baselines={name: each(evidence).accuracy for name, each in baselines.items()},
    )
