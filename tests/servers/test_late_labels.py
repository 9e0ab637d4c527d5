"""Late labels, from `monitor sample` to the metrics of a daemon that runs on PostgreSQL."""

import csv
import io

import pytest

from tests.helpers import json_lines, monitor, production_digits, write_digits


@pytest.fixture
def db(postgres_db):
    return postgres_db


def test_from_a_sample_to_the_running_daemons_metrics(watch, incoming, db, tmp_path):
    daemon = watch("--window", 100)
    write_digits(incoming, 200, severity=0.7)
    daemon.wait_for_scored(200)
    rows = list(csv.DictReader(io.StringIO(monitor("sample", "--db", db, "-n", 200).stdout)))
    with (tmp_path / "labels.csv").open("w") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(
            row | {"label": production_digits()[int(row["path"][:5])].label} for row in rows
        )
    printed = monitor("label", "--db", db, tmp_path / "labels.csv").stdout
    daemon.wait_for_metric("labelled_images", 200, labels="sample")
    measured = daemon.metric("measured_accuracy_ratio", labels="all")
    assert 0.3 < measured == daemon.metric("combined_accuracy_lower_ratio") < 1
    assert f"{measured:.1%}" in printed
    (shown,) = daemon.get("/api/v1/histories").json()["histories"]
    assert shown["labels"]["combined_accuracy"] == measured
    # Every image has a label, so the combined figures are the measured ones, with no doubt left.
    by_class = daemon.get("/api/v1/windows/2").json()["classes"]
    figures = json_lines("label", "--db", db, "--json", tmp_path / "labels.csv")[0]
    assert list(figures["combined_figures"]["classes"]) == list(by_class)
    for name, each in figures["combined_figures"]["classes"].items():
        recall = figures["measured_figures"]["classes"][name]["recall"]
        assert each["recall_lower"] == each["recall_upper"] == pytest.approx(recall, abs=2e-4)
    assert f"macro F1 {figures['combined_figures']['macro_f1']:.1%}" in printed
    assert len(daemon.get(f"/api/v1/histories/{shown['id']}/series?points=1").json()) == 1
    assert daemon.get("/api/v1/windows/2").json()["labelled"] == 100
