import json
import re
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from monitor.bundle.bundle import load_bundle
from monitor.common.errors import MonitorError
from monitor.datasets.labelled import list_labelled
from monitor.models.pretrained import fetch_pretrained
from monitor.training.recipe import Recipe
from monitor.training.train import train
from tests.helpers import monitor, production_digits, unavailable

CPU = torch.device("cpu")


def write_classes(folder, count, name_of=str):
    for index, digit in enumerate(production_digits()[:count]):
        (folder / name_of(digit.label)).mkdir(parents=True, exist_ok=True)
        digit.image.save(folder / name_of(digit.label) / f"{index}.png")
    return folder


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "bundle")


def test_train_ends_with_a_calibrated_bundle_and_prints_its_quality(training):
    out, done = training
    summary = json.loads((out / "manifest.json").read_text())["calibration"]
    assert summary["reference_accuracy"] > 0.93
    assert summary["sets"] >= 200
    fits = {fit["name"]: fit for fit in summary["estimators"]}
    assert fits["contrastive"]["r"] > 0.5
    assert 0 < fits["fused"]["held_out_error"] < fits["contrastive"]["held_out_error"] / 2
    assert "Witness: a small CNN at 20 px, trained locally" in done.stdout
    kinds = {path.suffix or path.name for path in out.iterdir()}
    assert kinds == {".json", ".safetensors", ".png", ".lock"}


def test_calibrating_on_the_training_folder_uses_only_the_held_out_images(bundle, copy, labelled):
    flags = ("--sets", 84, "--offline", "--mix", "3=55%", "--show-estimators")
    done = monitor("calibrate", "--bundle", copy, "--data", labelled, *flags)
    before, after = (load_bundle(each).calibration.summary for each in (bundle, copy))
    assert 84 <= after.sets < 100
    assert after.mix == pytest.approx([0.05] * 3 + [0.55] + [0.05] * 6, abs=0.005)
    assert re.search(rf"fused +{after.fused.r:.2f} +\S+ points", done.stdout)
    assert after.held_out_images == before.held_out_images < 400
    assert after.reference_accuracy == before.reference_accuracy
    assert len(list(copy.iterdir())) == len(list(bundle.iterdir()))


def test_accuracy_near_chance_stops_calibration_and_keeps_the_bundle(bundle, copy, tmp_path):
    rotated = write_classes(tmp_path / "rotated", 300, lambda label: str((int(label) + 1) % 10))
    done = monitor("calibrate", "--bundle", copy, "--data", rotated, check=False)
    assert done.returncode == 1
    assert re.search("near chance.*class order.*normalisation", done.stderr)
    assert load_bundle(copy).id == load_bundle(bundle).id


def test_too_few_distinct_images_are_refused_before_training(tmp_path):
    write_classes(tmp_path, 100)
    for path in list(tmp_path.glob("*/*.png")):
        shutil.copy(path, path.with_stem(f"{path.stem}-copy"))
    with pytest.raises(MonitorError, match="100 distinct images"):
        train(list_labelled(tmp_path), Recipe(), CPU)


def test_the_input_size_comes_from_the_data_and_a_seed_repeats(tmp_path):
    for path in write_classes(tmp_path, 220).glob("*/*.png"):
        Image.open(path).resize((40, 24)).save(path)
    recipe = Recipe(backbone="resnet18", epochs=1)
    first, second = (train(list_labelled(tmp_path), recipe, CPU)[0] for _ in range(2))
    assert first.architecture.preprocessing.size == 24
    torch.testing.assert_close(first.network.state_dict(), second.network.state_dict())


def test_training_starts_from_pretrained_weights(tmp_path):
    spec = "timm:resnet18.a1_in1k"
    try:
        start = fetch_pretrained(spec, offline=False).weights["conv1.weight"]
    except MonitorError as error:
        unavailable(str(error))
    files = list_labelled(write_classes(tmp_path, 220))
    classifier, _ = train(files, Recipe(init=spec, epochs=1, offline=True), CPU)
    trained = classifier.network.state_dict()["backbone.conv1.weight"]
    assert 0.99 < np.corrcoef(start.flatten(), trained.flatten())[0, 1] < 1


@pytest.mark.parametrize("spec", ["resnet18", "timm:no_such_net", "timm:resnet18.no_such_tag"])
def test_weights_that_cannot_be_used_are_refused(spec, labelled):
    with pytest.raises(MonitorError, match=spec.removeprefix("timm:")):
        train(list_labelled(labelled), Recipe(init=spec, offline=True), CPU)
