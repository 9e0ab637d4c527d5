"""The pieces of the field benchmark that run in worker processes."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from benchmarks.accuracy.report import markdown
from benchmarks.field.fitting import Fitting
from benchmarks.field.images import Images
from benchmarks.field.judged import Judged
from benchmarks.field.nannyml_figures import confusions
from benchmarks.field.records import Record, records_of
from benchmarks.field.runs import runs_of
from benchmarks.field.streams import Outcome, Streams, is_tried
from benchmarks.field.suites import SUITES
from benchmarks.field.windows import TARGET
from monitor.estimators.fused.mixer import Mixer

ABLATION_MEMBERS, ABLATION_STEPS = 2, 400


def source_records(seed: int, images: Images, source: str) -> list[Record]:
    runs = runs_of(images, source)
    kept = (images.kept(f"records-{x.name}-{seed}", partial(records_of, x, seed)) for x in runs)
    return list(chain.from_iterable(kept))


def load_records(data: Path, work: Path, seed: int) -> list[Record]:
    sources = [(Images(suite, data, work), source) for suite in SUITES for source in suite.sources]
    return [record for each in sources for record in source_records(seed, *each)]


def prepare(seed: int, images: Images, source: str) -> None:
    source_records(seed, images, source)


def stream_outcomes(
    seed: int, mixers: Mapping[str, Mixer], images: Images, source: str
) -> list[Outcome]:
    runs, mixer = filter(is_tried, runs_of(images, source)), mixers[images.suite.family]
    return [outcome for run in runs for outcome in Streams(run, mixer, seed).outcomes()]


def cbpe_confusions(
    python: Path, seed: int, images: Images, source: str
) -> list[np.ndarray | None]:
    """Returns one entry for each of the source's records."""
    runs = runs_of(images, source)
    kept = (
        images.kept(f"nannyml-{x.name}-{seed}", partial(confusions, python, x, seed)) for x in runs
    )
    return list(chain.from_iterable(kept))


def error_without(data: Path, work: Path, seed: int, name: str) -> float:
    """Returns the mean error on real targets, with suites left out, when one input is missing."""
    records = load_records(data, work, seed)
    # Set to zero and not dropped, so that every fit starts from the same random weights.
    for inputs in (record.inputs for record in records):
        for group in (inputs.of_classes, inputs.of_images):
            if name in group:
                group[name] = torch.zeros_like(group[name])
        if name in inputs.of_window:
            inputs.of_window[name] = 0
    fitting = Fitting(records, ABLATION_MEMBERS, ABLATION_STEPS)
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
