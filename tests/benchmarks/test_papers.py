"""The papers' benchmark, at a tiny scale."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.papers import measuring, original, runs
from benchmarks.papers.page import SLOT, TABLES, write_page
from benchmarks.papers.records import PAPERS, Point, correlation, papers_line, record_path
from monitor.cli import monitor
from monitor.datasets.public.catalogue import DATA_SETS
from tests.helpers import ROOT


def test_a_run_is_measured_and_written_into_the_page(labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(measuring, "BACKGROUNDS", labelled.name)
    setup = replace(runs.KMNIST, source=labelled.name, recipe=replace(runs.LENET, epochs=8))
    bench = measuring.Bench(labelled.parent, torch.device("cpu"), sets=6)
    record = bench.measure(runs.run(setup, task="moco-v2"))
    assert record.clean.accuracy > np.mean([each.accuracy for each in record.sets[PAPERS]]) + 0.1
    record_path(tmp_path, runs.run(runs.KMNIST, task="moco-v2")).write_text(
        record.model_dump_json()
    )

    page = shutil.copy(ROOT / "docs/papers.md", tmp_path / "papers.md")
    before = page.read_text()
    assert sorted(SLOT.findall(before)) == sorted(TABLES)
    write_page(page, tmp_path)
    assert f"| `moco-v2` |  | {correlation(record.sets[PAPERS]):.3f} (" in page.read_text()
    assert SLOT.sub("", page.read_text()) == SLOT.sub("", before)


def test_the_papers_line_has_an_intercept_and_ignores_an_outlier():
    points = [Point(score=x, accuracy=0.2 + 0.5 * x) for x in np.linspace(0, 1, 20)]
    line = papers_line([*points, Point(score=0, accuracy=1)])
    assert line(points[0]) == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("setup", original.ORIGINALS)
def test_an_original_setup_is_made_of_real_flags_and_data_sets(setup):
    for name, *arguments in original.commands(original.ORIGINALS[setup], "out", ["--epochs", "1"]):
        names = [each.split(":") for each in arguments if ":" in each]
        assert names
        assert all(split in DATA_SETS[data].splits for data, split in names)
        monitor.get_command(None, name).make_context(name, arguments)
