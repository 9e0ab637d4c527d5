"""The benchmark's outcomes as Markdown tables, in accuracy points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from tabulate import tabulate

from monitor.evaluation.assessment import Outcome, Quality

MILD_ABOVE = 0.75


@dataclass(frozen=True)
class Entry:
    """One estimator's outcome on one window, with the suite, run and data set that it is from."""

    suite: str
    run: str
    group: str
    data: str
    estimator: str
    outcome: Outcome


def report(entries: Sequence[Entry]) -> Iterator[str]:
    def pick(**wanted: str) -> list[Outcome]:
        wanted = {"run": "default", "group": "targets", "estimator": "fused"} | wanted
        return [each.outcome for each in entries if wanted.items() <= vars(each).items()]

    def distinct(*names: str, **wanted: str) -> list[tuple[str, ...]]:
        matching = (vars(each) for each in entries if wanted.items() <= vars(each).items())
        return list(dict.fromkeys(tuple(each[name] for name in names) for each in matching))

    suites = [suite for (suite,) in distinct("suite")]
    yield "Mean absolute error on the targets"
    yield markdown(
        ("estimator", *suites),
        [
            (
                name,
                *(points(Quality.of(pick(suite=suite, estimator=name)).mae) for suite in suites),
            )
            for (name,) in distinct("estimator")
        ],
    )
    yield "fused, on each target"
    yield quality_table({data: pick(data=data) for (data,) in distinct("data", group="targets")})
    yield "fused, by condition"
    conditions = {}
    for suite, run, group in distinct("suite", "run", "group"):
        outcomes = pick(suite=suite, run=run, group=group)
        if group == "mild":
            outcomes = [each for each in outcomes if each.truth > MILD_ABOVE]
        if group != "no class" and (run == "default" or group in ("unshifted", "targets", "mild")):
            conditions[f"{suite}: {group}" + ("" if run == "default" else f" ({run})")] = outcomes
    yield quality_table(conditions)
    yield "fused, on images of no class"
    rows = []
    for suite, data in distinct("suite", "data", group="no class"):
        outcomes = pick(suite=suite, group="no class", data=data)
        flagged = fmean(each.out_of_range for each in outcomes)
        rows.append((f"{suite}: {data}", points(Quality.of(outcomes).estimate), f"{flagged:.0%}"))
    yield markdown(("", "estimate", "out of range"), rows)


def quality_table(groups: dict[str, list[Outcome]]) -> str:
    rows = []
    for name, outcomes in groups.items():
        quality = Quality.of(outcomes)
        truth, bias = fmean(each.truth for each in outcomes), f"{100 * quality.bias:+.1f}"
        errors = map(points, (quality.mae, quality.rmse))
        interval = f"{quality.coverage:.0%}", points(quality.half_width)
        rows.append((name, points(truth), bias, *errors, *interval))
    return markdown(("", "truth", "bias", "error", "RMSE", "coverage", "half-width"), rows)


def points(ratio: float) -> str:
    return f"{100 * ratio:.1f}"


def markdown(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return tabulate(rows, headers, tablefmt="github", disable_numparse=True)
