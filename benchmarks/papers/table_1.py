"""The contrastive paper's Table 1: estimates on real data sets that calibration never saw."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.papers.cells import points, table
from benchmarks.papers.published import TABLE_1_RMSE, TABLE_1_TARGETS
from benchmarks.papers.records import PAPERS, WIDE, Line, Record, Records, papers_line, rmse
from benchmarks.papers.runs import TABLE_SETUPS

TRUTH, FREE_LINE = "truth", "free line"


@dataclass(frozen=True)
class Row:
    """One row of the table: an estimator, on the model that was trained with `task`."""

    label: str
    task: str
    estimator: str

    def line(self, record: Record) -> Line:
        if self.estimator == FREE_LINE:
            return papers_line(record.sets[PAPERS])
        return lambda point: {TRUTH: point.accuracy, **point.estimates}[self.estimator]


ROWS = (
    Row("*Truth, single task*", "none", TRUTH),
    *(Row(f"`{name}`", "none", name) for name in ("confidence", "entropy", "frechet")),
    Row("*Truth, with rotation*", "rotation", TRUTH),
    Row("`rotation`", "rotation", "rotation"),
    Row("`rotation`, free intercept", "rotation", FREE_LINE),
    Row("*Truth, with SimCLR*", "simclr", TRUTH),
    Row("`contrastive`", "simclr", "contrastive"),
    Row("`contrastive`, free intercept", "simclr", FREE_LINE),
    Row("`contrastive`, wide shifts", "simclr", f"contrastive, {WIDE}"),
    Row("`fused`", "simclr", f"fused, {WIDE}"),
)


def estimates(records: Records) -> str:
    headers = [""]
    for setup, targets in zip(TABLE_SETUPS, TABLE_1_TARGETS, strict=True):
        headers += [*targets, f"{setup.name} RMSE (paper)"]
    return table(headers, [(row.label, *_cells(row, records)) for row in ROWS])


def _cells(row: Row, records: Records) -> Iterator[str]:
    theirs = TABLE_1_RMSE.get(row.estimator, (None,) * len(TABLE_SETUPS))
    for setup, names, paper in zip(TABLE_SETUPS, TABLE_1_TARGETS, theirs, strict=True):
        if not (record := records(setup, task=row.task)):
            yield from [""] * (len(names) + 1)
            continue
        line, targets = row.line(record), [record.targets[name] for name in names]
        yield from (points(line(each)) for each in targets)
        error = f"**{points(rmse(line, targets))}**" + (f" ({paper:.2f})" if paper else "")
        yield "" if row.estimator == TRUTH else error
