"""The field benchmark's results as Markdown tables, in accuracy points."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

import numpy as np

from benchmarks.accuracy.report import markdown, points, quality_table
from benchmarks.field import windows
from benchmarks.field.judged import Judged, firing
from benchmarks.field.records import Record
from benchmarks.field.suites import SUITES
from monitor.estimators.base import proportion_variance
from monitor.estimators.interval import Z

FIELD = {suite.name for suite in SUITES if suite.is_field}
HEALTHY_WITHIN, BAD_DROP = 0.03, 0.15


def real_pairs(judged: Sequence[Judged]) -> list[Judged]:
    """Returns the plain windows of real targets, with the pretrained witness."""
    return [x for x in judged if x.record.condition == windows.TARGET and not x.record.local]


def report(judged: Sequence[Judged], in_sample: Sequence[Judged]) -> Iterator[str]:
    pairs, usual = real_pairs(judged), [x for x in judged if not (x.record.local or x.record.rare)]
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
    yield "Two classes, one of them rare"
    yield _by([x for x in judged if x.record.rare], lambda record: record.condition)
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
        alarms = f"{sum(bool(firing([x])[0]) for x in chosen)} of {len(chosen)}"
        rows.append((condition, f"{np.median(ratios):.2f}", f"{changed:.0%}", alarms))
    return markdown(("", "median half-width / sampling noise", "marked as changed", "alarms"), rows)


def _alerts(pairs: Sequence[Judged]) -> str:
    by_pair = defaultdict(list)
    for each in pairs:
        by_pair[each.record.pair].append(each)
    fired: dict[str, list[set[str]]] = {"within 3 points": [], "15 or more under": []}
    for judged in by_pair.values():
        rules = set().union(*firing(judged))
        drop = fmean(x.record.reference - x.record.truth for x in judged)
        if abs(drop) <= HEALTHY_WITHIN or drop >= BAD_DROP:
            fired["15 or more under" if drop >= BAD_DROP else "within 3 points"].append(rules)
    names = ("accuracy_drop", "recall_drop", "precision_drop", "unverified", "out_of_range")
    rows = [
        [name, *map(str, (len(x), *(sum(r in one for one in x) for r in names), sum(map(bool, x))))]
        for name, x in fired.items()
    ]
    return markdown(("true accuracy", "pairs", *names, "any"), rows)
