"""Formats figures as table cells. A run that has not been made gives an empty cell."""

from collections.abc import Iterable, Sequence

from benchmarks.papers.records import PAPERS, Record, correlation


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    return "\n".join([line(headers), "|" + "---|" * len(headers), *map(line, rows)])


def points(ratio: float) -> str:
    return f"{100 * ratio:.1f}"


def r_of(record: Record | None, recipe: str = PAPERS) -> str:
    return f"{correlation(record.sets[recipe]):.3f}" if record else ""


def accuracy_of(record: Record | None) -> str:
    return points(record.clean.accuracy) if record else ""


def score_of(record: Record | None) -> str:
    return points(record.clean.score) if record else ""
