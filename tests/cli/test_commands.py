import csv
import io
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from PIL import Image

from monitor.demo.digits import write_labelled
from monitor.estimators.registry import ESTIMATORS
from storage import history
from storage.records import ImageResult
from tests.helpers import (
    digit_images,
    json_lines,
    monitor,
    production_digits,
    refusal,
    window_result,
    write_digits,
)


@pytest.fixture
def stored(database, db):
    with database.writing() as connection:
        stream = history.ensure_stream(connection, "=cmd()", "gate")
        history.add_window(connection, stream, window_result(0.875), [ImageResult("a", 1.0, "cat")])
    return db


def test_estimate_prints_a_table_and_writes_predictions(bundle, tmp_path):
    write_digits(tmp_path / "=sum", 61)
    (tmp_path / "=sum/empty.png").touch()
    options = ("--bundle", bundle, "--window", 60, "--predictions", "out.csv", "--per-class")
    lines = monitor("estimate", *options, "=sum", cwd=tmp_path).stdout.splitlines()
    assert re.match(r"1 +60 +0 +\d+\.\d% +\d+\.\d% to \d+\.\d%", lines[2])
    assert re.match(r"2 +1 +1 +too few images", lines[3])
    assert re.match(r"1 +0 +\d+ +\d+\.\d% +\d+\.\d% +\d+\.\d% to", lines[7])
    *rows, empty = csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text()))
    assert rows[0]["path"] == "'=sum/00000.png"
    assert (
        sum(
            row["predicted"] == digit.label
            for row, digit in zip(rows, production_digits(), strict=False)
        )
        > 54
    )
    assert 0 < float(rows[0]["probability_correct"]) <= 1
    assert list(empty)[-3:] == ["error", "other_class", "other_probability"]
    for row in rows[:60]:
        assert row["other_class"] != row["predicted"]
        assert 0 <= float(row["other_probability"]) <= 1.001 - float(row["probability_correct"])
    assert (empty["predicted"], empty["error"]) == ("", "the file is empty")


def test_evaluate_measures_every_estimator(bundle, tmp_path):
    images = [image.rotate(35) for image in digit_images(500)]
    shifted = [
        replace(digit, image=image)
        for digit, image in zip(production_digits(), images, strict=True)
    ]
    write_labelled(shifted, tmp_path / "$fog$")
    command = ("evaluate", "--bundle", bundle, "--window", 240, tmp_path / "$fog$")
    (record,) = json_lines(*command, "--json", "--plot", tmp_path / "plot.png")
    assert (record["windows"], record["images"], set(record["estimators"])) == (
        2,
        480,
        set(ESTIMATORS) - {"rotation"},
    )
    fused = record["estimators"]["fused"]
    assert fused["bias"] == pytest.approx(fused["estimate"] - record["true_accuracy"])
    assert fused["mae"] < 0.08
    assert Image.open(tmp_path / "plot.png").width > 1000
    shown = monitor(*command).stdout
    assert re.search(rf"fused +{fused['estimate']:.1%}", shown)
    seven, f1 = record["classes"]["7"], record["macro_f1"]
    cells = (
        "{true:.1%} +{estimate:.1%} +[\\d.]+ +{coverage:.0%}".format(**seven[figure])
        for figure in ("recall", "precision")
    )
    assert re.search(rf"\n7 +{seven['true_images']} +{' +'.join(cells)}", shown)
    assert re.search(rf"macro F1 +{f1['true']:.1%} +{f1['estimate']:.1%}", shown)
    true, estimated = (record["confusion"][each] for each in ("true", "estimate"))
    assert sum(true[name][name] for name in true) == round(480 * record["true_accuracy"])
    right = sum(estimated[name][name] for name in true)
    assert right / 480 == pytest.approx(fused["estimate"], abs=1e-3)


def test_status_and_csv_show_what_is_stored(stored):
    assert re.search(
        r"=cmd\(\) +gate +live +1 +500 +0 +- +87.5%", monitor("status", "--db", stored).stdout
    )
    (row,) = csv.DictReader(
        io.StringIO(monitor("export", "--db", stored, "--format", "csv").stdout)
    )
    assert (row["model"], row["estimated_accuracy"]) == ("'=cmd()", "0.875")
    assert row["first_image_at"] == "2023-11-14T22:13:20Z"


@pytest.mark.parametrize(
    "arguments", ["--help", "train --help", "status --db DB", "export --db DB"]
)
def test_quick_commands_never_import_torch(stored, arguments):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "monitor",
        *arguments.replace("DB", stored).split(),
    ]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "click" in imported
    assert not {"torch", "sklearn", "alembic"} & set(imported)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("estimate --bundle BUNDLE nowhere", "no such file or folder: nowhere"),
        ("estimate --bundle BUNDLE empty", "no images in empty"),
        ("estimate --bundle empty images", "empty is not a bundle"),
        ("estimate --bundle BUNDLE --estimator magic images", "unknown estimator 'magic'"),
        ("estimate --bundle BUNDLE --device tpu images", "device 'tpu' is not available"),
        ("estimate --bundle BUNDLE --window 0 images", "--window"),
        ("estimate --bundle BUNDLE --predictions nowhere/out.csv images", "nowhere/out.csv"),
        ("train --data nowhere --out new", "no such folder: nowhere"),
        ("train --data images --out images", "not a bundle and is not empty"),
        ("run", "nothing to monitor"),
        ("run --bundle BUNDLE", "pass --watch"),
        ("run --bundle BUNDLE --watch nowhere", "no such folder to watch"),
        ("run --bundle nowhere --watch images --listen 127.0.0.1:0", "no bundle folder"),
        ("run --bundle BUNDLE --watch images --window 5 --window-every 1m", "choose one"),
        ("run --config bad.toml", "bad.toml: unknown key colour"),
        ("backfill images", "pass --bundle"),
        ("status", "no database at"),
        ("export --db bad.toml", "not a database"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing_behind(bundle, tmp_path, arguments, complaint):
    write_digits(tmp_path / "images", 2)
    (tmp_path / "empty").mkdir()
    (tmp_path / "bad.toml").write_text('colour = "blue"\n')
    assert complaint in refusal(*arguments.replace("BUNDLE", str(bundle)).split(), cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.toml", "empty", "images"]
