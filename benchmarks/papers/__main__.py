"""Both papers' experiments on the data sets under DATA, written into the page's tables and plots.

WORK keeps each run's figures, so the command resumes. Empty it after a change to the product.
"""

import re
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path

import click

from benchmarks.papers.page import write_page
from benchmarks.papers.records import record_path
from benchmarks.papers.runs import all_runs
from benchmarks.papers.worker import measure_and_keep


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--only", default="", metavar="REGEX", help="Runs to make, by name: '^MNIST'.")
@click.option("--workers", type=click.IntRange(1), default=1, help="Runs at a time.")
@click.option("--device", metavar="NAME")
@click.option("--page", type=click.Path(exists=True, path_type=Path), default="docs/papers.md")
def main(data: Path, work: Path, only: str, workers: int, device: str | None, page: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    wanted = [each for each in all_runs() if re.search(only, each.name)]
    failed = []
    # A process that has used CUDA cannot fork.
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        jobs = {
            pool.submit(measure_and_keep, each, data, work, device): each.name
            for each in wanted
            if not record_path(work, each).exists()
        }
        for job in as_completed(jobs):
            if error := job.exception():
                failed.append(jobs[job])
            click.echo(f"{jobs[job]}: {repr(error) if error else job.result()}")
    write_page(page, work)
    if failed:
        raise click.ClickException(f"{len(failed)} runs failed")


if __name__ == "__main__":
    main()
