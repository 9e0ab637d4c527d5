"""Measures `fused` on many real shifts under DATA, each time with a mixer that never saw the suite.

WORK keeps the classifiers and every forward pass. Delete its `*-records-*` files after a change to
the mixer's inputs, and all of it after a change to the witness.
"""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import click
import torch

from benchmarks.field.class_report import class_report
from benchmarks.field.fitting import Fitting, all_names
from benchmarks.field.images import Images
from benchmarks.field.judged import Judged
from benchmarks.field.report import report
from benchmarks.field.streams import stream_report
from benchmarks.field.suites import SUITES
from benchmarks.field.tasks import (
    ablation_table,
    cbpe_confusions,
    error_without,
    load_records,
    prepare,
    stream_outcomes,
)
from benchmarks.field.windows import TARGET
from monitor.common.cores import usable_cores
from monitor.estimators.fused.mixer import SHIPPED


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--seed", default=1, show_default=True, help="For drawing windows.")
@click.option("--ship", is_flag=True, help="Write the mixer that is fitted on all suites.")
@click.option("--ablate", is_flag=True, help="Leave out each of the mixer's inputs in turn.")
@click.option(
    "--nannyml", type=Path, metavar="PYTHON", help="A Python that has NannyML, to compare with."
)
def main(data: Path, work: Path, seed: int, ship: bool, ablate: bool, nannyml: Path | None) -> None:
    work.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    spawning = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(usable_cores(), spawning, torch.set_num_threads, (1,)) as pool:
        sources = [(Images(suite, data, work), each) for suite in SUITES for each in suite.sources]

        def for_every_source(task: Callable[..., Any], *arguments: object) -> list[Any]:
            return list(pool.map(partial(task, *arguments), *zip(*sources, strict=True)))

        for_every_source(prepare, seed)
        records = load_records(data, work, seed)
        if ablate:
            names = list(chain(*all_names(records[0]).model_dump().values()))
            errors = list(pool.map(partial(error_without, data, work, seed), ["", *names]))
            click.echo(ablation_table(names, errors))
            return
        fitting = Fitting(records)
        whole = fitting.mixer()
        if ship:
            Path(str(SHIPPED)).write_text(whole.model_dump_json() + "\n")
        mixers = {suite: fitting.mixer(frozenset([suite])) for suite in fitting.suites}
        cbpe = list(chain(*for_every_source(cbpe_confusions, nannyml, seed))) if nannyml else []
        outcomes = list(chain(*for_every_source(stream_outcomes, seed, mixers)))
    judged = [Judged.by(mixers[record.suite], record) for record in records]
    in_sample = [Judged.by(whole, record) for record in records if record.condition == TARGET]
    by_class = [
        "Recall and precision",
        class_report(judged, cbpe),
        "Streams",
        stream_report(outcomes),
    ]
    click.echo("\n\n".join([*report(judged, in_sample), *by_class]))


if __name__ == "__main__":
    main()
