"""Makes one run in a worker process, and saves its record."""

from functools import cache
from pathlib import Path

import torch

from benchmarks.papers.measuring import Bench
from benchmarks.papers.records import PAPERS, correlation, record_path
from benchmarks.papers.runs import Run
from monitor.models.device import pick_device


def measure_and_keep(run: Run, data: Path, work: Path, device: str | None) -> str:
    record = _bench(data, device).measure(run)
    unfinished = record_path(work, run).with_suffix(".unfinished")
    unfinished.write_text(record.model_dump_json(exclude_defaults=True))
    unfinished.replace(record_path(work, run))
    # Other processes share the card.
    torch.cuda.empty_cache()
    r = correlation(record.sets[PAPERS])
    return f"accuracy {record.clean.accuracy:.3f}, r = {r:.3f}, {record.seconds:.0f} s"


@cache
def _bench(data: Path, device: str | None) -> Bench:
    return Bench(data, pick_device(device))
