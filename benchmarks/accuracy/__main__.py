"""Every estimator's error on the real shifted data sets under DATA.

Trained models and forward passes are kept in WORK, as pickles, so a run resumes. Empty it after a
change to training, the witness or the shifts.
"""

import subprocess
import venv
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks.accuracy.report import Entry, report
from benchmarks.accuracy.stages import Stages
from benchmarks.accuracy.suites import SUITES, Run, runs_of
from benchmarks.accuracy.windows import cases, nannyml_outcomes
from monitor.calibration.calibrate import calibrate
from monitor.evaluation.assessment import assess
from monitor.models.device import pick_device

NANNYML = ("nannyml==0.13.1", "statsmodels")


def nannyml_python(work: Path) -> Path:
    """NannyML pins old versions of our dependencies, so it gets an environment of its own."""
    folder = work / "nannyml"
    if not (folder / "bin/nml").exists():
        venv.create(folder, with_pip=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *NANNYML], check=True)
    return folder / "bin/python"


def measure(suite: str, stages: Stages, run: Run, nannyml: Path | None) -> Iterator[Entry]:
    calibration_sets = stages.calibration_sets(run)
    calibration = calibrate(calibration_sets, run.seed)
    compared = []
    for case in cases(stages.measurements(calibration_sets.witness), run.seed):
        against_all = case.group == "targets" and run.name == "default"
        outcomes = assess(
            calibration, case.images, case.windows, None if against_all else {"fused"}
        )
        for estimator, each in outcomes.items():
            yield from (
                Entry(suite, run.name, case.group, case.name, estimator, one) for one in each
            )
        if against_all:
            compared += [(case.name, case.images.take(rows)) for rows in case.windows]
    if compared and nannyml:
        theirs = nannyml_outcomes(
            nannyml, calibration_sets.clean, [window for _, window in compared]
        )
        for (name, _), outcome in zip(compared, theirs, strict=True):
            yield Entry(suite, run.name, "targets", name, "NannyML CBPE", outcome)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--suite", "chosen", multiple=True, type=click.Choice([each.name for each in SUITES]))
@click.option("--quick", is_flag=True, help="One calibration a suite, and no NannyML.")
def main(data: Path, work: Path, chosen: tuple[str, ...], quick: bool) -> None:
    work.mkdir(parents=True, exist_ok=True)
    nannyml = None if quick else nannyml_python(work)
    entries: list[Entry] = []
    for suite in SUITES:
        if suite.name in chosen or not chosen:
            stages = Stages(suite, data, work, pick_device())
            for run in runs_of(suite)[: 1 if quick else None]:
                entries += measure(suite.name, stages, run, nannyml)
    click.echo("\n\n".join(report(entries)))


if __name__ == "__main__":
    main()
