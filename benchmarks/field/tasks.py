"""The pieces of the field benchmark that run in worker processes."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import fmean

from benchmarks.accuracy.report import markdown
from benchmarks.field.fitting import Fitting, all_names
from benchmarks.field.images import Images
from benchmarks.field.records import Record, records_of
from benchmarks.field.report import Judged
from benchmarks.field.runs import runs_of
from benchmarks.field.suites import SUITES
from benchmarks.field.windows import TARGET

ABLATION_MEMBERS = 2


def source_records(seed: int, images: Images, source: str) -> list[Record]:
    runs = runs_of(images, source)
    kept = (images.kept(f"records-{x.name}-{seed}", partial(records_of, x, seed)) for x in runs)
    return list(chain.from_iterable(kept))


def load_records(data: Path, work: Path, seed: int) -> list[Record]:
    sources = [(Images(suite, data, work), source) for suite in SUITES for source in suite.sources]
    return [record for each in sources for record in source_records(seed, *each)]


def prepare(seed: int, images: Images, source: str) -> None:
    source_records(seed, images, source)


def error_without(data: Path, work: Path, seed: int, name: str) -> float:
    """Returns the mean error on real targets, with suites left out, when one input is missing."""
    records = load_records(data, work, seed)
    fitting = Fitting(records, all_names(records[0], without=[name]), ABLATION_MEMBERS)
    judged = [
        Judged.by(fitting.without_doubt(frozenset([record.suite])), record)
        for record in records
        if record.condition == TARGET
    ]
    return fmean(abs(each.estimate.accuracy - each.record.truth) for each in judged)


def ablation_table(names: Sequence[str], errors: Sequence[float]) -> str:
    whole, *others = errors
    rows = [
        (name, f"{100 * (each - whole):+.2f}") for name, each in zip(names, others, strict=True)
    ]
    return markdown(("input left out", f"change in the error of {100 * whole:.2f}"), rows)
