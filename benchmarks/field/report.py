"""The field benchmark's results as Markdown tables, in accuracy points."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from alerts.rules import Observation
from alerts.transitions import States
from benchmarks.accuracy.report import markdown, points, quality_table
from benchmarks.field import windows
from benchmarks.field.fitting import predict
from benchmarks.field.records import Record
from benchmarks.field.suites import SUITES
from monitor.config.alert_rules import policy_for
from monitor.config.settings import StreamSettings
from monitor.estimators.base import proportion_variance
from monitor.estimators.fused.mixer import Mixer
from monitor.estimators.interval import Band, Estimate, Z
from monitor.evaluation.assessment import Outcome
from monitor.inference.repeats import effective_size
from storage.records import WindowResult

FIELD = {suite.name for suite in SUITES if suite.is_field}
HEALTHY_WITHIN, BAD_DROP = 0.03, 0.15


@dataclass(frozen=True)
class Judged:
    """A window, and the estimate of a mixer for it."""

    record: Record
    estimate: Estimate

    @classmethod
    def by(cls, mixer: Mixer, record: Record) -> "Judged":
        prediction = replace(predict(mixer, record), in_range=record.in_range)
        return cls(record, Band.as_predicted(record.reference).around(prediction))

    @property
    def outcome(self) -> Outcome:
        each = self.estimate
        return Outcome(self.record.truth, each.accuracy, each.lower, each.upper, each.out_of_range)

    @property
    def result(self) -> WindowResult:
        counts, estimate = np.bincount(self.record.frame_of), self.estimate
        return WindowResult(
            images=int(counts.sum()),
            unreadable=0,
            distinct_images=len(counts),
            effective_images=effective_size(self.record.frame_of),
            estimated_accuracy=estimate.accuracy,
            lower=estimate.lower,
            upper=estimate.upper,
            out_of_range=estimate.out_of_range,
            images_changed=estimate.changed,
            reference_accuracy=self.record.reference,
            estimator="fused",
            bundle="",
            first_image_at=0,
            last_image_at=0,
            scored_at=0,
        )


def real_pairs(judged: Sequence[Judged]) -> list[Judged]:
    """Returns the plain windows of real targets, with the pretrained witness."""
    return [x for x in judged if x.record.condition == windows.TARGET and not x.record.local]


def report(judged: Sequence[Judged], in_sample: Sequence[Judged]) -> Iterator[str]:
    pairs, usual = real_pairs(judged), [each for each in judged if not each.record.local]
    count = len({x.record.pair for x in pairs})
    yield f"Mean absolute error on {count} real pairs"
    yield _against_baselines(pairs, real_pairs(in_sample))
    yield "By suite"
    yield _by(pairs, lambda record: record.suite)
    yield "By classifier"
    yield _by(pairs, lambda record: record.classifier)
    yield "By condition"
    yield _by(usual, lambda record: record.condition)
    yield "New domain and skewed class mix, by suite"
    yield _by([x for x in usual if x.record.condition == windows.SKEWED], lambda x: x.suite)
    yield "With the local witness"
    local = [x for x in judged if x.record.local and x.record.condition == windows.TARGET]
    yield _by(local, lambda record: record.suite)
    yield "Unshifted windows"
    yield _unshifted(usual)
    yield "Alerts after two windows of a real pair"
    yield _alerts(pairs)


def _by(judged: Sequence[Judged], key: Callable[[Record], str]) -> str:
    groups = defaultdict(list)
    for each in judged:
        groups[key(each.record)].append(each.outcome)
    return quality_table(groups)


def _against_baselines(pairs: Sequence[Judged], in_sample: Sequence[Judged]) -> str:
    columns = {suite.family: {suite.family} for suite in SUITES}
    columns |= {"field": FIELD, "all": set(columns)}

    def row(name: str, judged: Sequence[Judged], baseline: str = "") -> list[str]:
        errors = [
            (x.record.suite, x.record.baselines.get(baseline, x.estimate.accuracy) - x.record.truth)
            for x in judged
        ]
        means = (fmean(abs(e) for suite, e in errors if suite in each) for each in columns.values())
        return [name, *map(points, means)]

    rows = [row("fused", pairs), *(row(name, pairs, name) for name in pairs[0].record.baselines)]
    return markdown(("estimator", *columns), [*rows, row("fused, fitted on all suites", in_sample)])


def _unshifted(judged: Sequence[Judged]) -> str:
    rows = []
    for condition in (windows.UNSHIFTED, windows.UNSHIFTED_SKEWED):
        chosen, ratios = [x for x in judged if x.record.condition == condition], []
        for record, estimate in ((x.record, x.estimate) for x in chosen):
            sizes = (record.labelled_images, len(record.labels))
            noise = Z * sum(proportion_variance(record.truth, size) for size in sizes) ** 0.5
            ratios.append((estimate.upper - estimate.lower) / 2 / noise)
        changed = fmean(x.estimate.changed for x in chosen)
        rows.append((condition, f"{np.median(ratios):.2f}", f"{changed:.0%}"))
    return markdown(("", "median half-width / sampling noise", "marked as changed"), rows)


def _alerts(pairs: Sequence[Judged]) -> str:
    policy, by_pair = policy_for(StreamSettings()), defaultdict(list)
    for each in pairs:
        by_pair[each.record.pair].append(each)
    fired: dict[str, list[set[str]]] = {"within 3 points": [], "15 or more under": []}
    for judged in by_pair.values():
        states: States = {}
        rules: set[str] = set()
        for each in judged:
            states = policy.advance(states, Observation(each.result), 0)
            rules |= {rule for rule, state in states.items() if state.firing}
        drop = fmean(x.record.reference - x.record.truth for x in judged)
        if abs(drop) <= HEALTHY_WITHIN or drop >= BAD_DROP:
            fired["15 or more under" if drop >= BAD_DROP else "within 3 points"].append(rules)
    names = ("accuracy_drop", "unverified", "out_of_range")
    rows = [
        [name, *map(str, (len(x), *(sum(r in one for one in x) for r in names), sum(map(bool, x))))]
        for name, x in fired.items()
    ]
    return markdown(("true accuracy", "pairs", *names, "any"), rows)
