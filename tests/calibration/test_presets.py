"""The papers' shift recipes, and their rotation estimator from `train` to the daemon."""

import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps

from monitor.bundle.bundle import load_bundle
from monitor.calibration.presets import Preset
from monitor.common.errors import MonitorError
from monitor.demo.digits import write_labelled
from monitor.imaging.ops import to_images, to_pixels
from monitor.imaging.shifts import edits
from monitor.imaging.shifts.backgrounds import load_photos, on_photos
from monitor.sources.files import list_images
from monitor.windows.scorer import Scorer
from monitor.windows.window import Window
from tests.helpers import json_lines, monitor, production_digits, refusal, write_digits

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("edit", "amount", "pillow"),
    [
        (edits.autocontrast, -1, ImageOps.autocontrast),
        (edits.equalize, 1, ImageOps.equalize),
        (edits.colour, -0.5, lambda image: ImageEnhance.Color(image).enhance(0.55)),
        (edits.brightness, 1, lambda image: ImageEnhance.Brightness(image).enhance(1.9)),
        (edits.sharpness, 1, lambda image: ImageEnhance.Sharpness(image).enhance(1.9)),
        (edits.solarize, 0.5, ImageOps.solarize),
    ],
)
def test_an_edit_matches_pillow(edit, amount, pillow):
    pixels = np.random.default_rng(0).integers(60, 200, (3, 32, 32, 3), np.uint8)
    expected = np.array([pillow(Image.fromarray(each)) for each in pixels], int)
    assert np.abs(to_pixels(edit(to_images(pixels, CPU), amount)) - expected).max() <= 2


def test_a_crop_and_flip_only_moves_pixels_and_differs_by_image():
    torch.manual_seed(0)
    image = torch.rand(3, 16, 16)
    padded = torch.nn.functional.pad(image, [2] * 4)
    crops = [padded[:, y : y + 16, x : x + 16] for y in range(5) for x in range(5)]
    possible = torch.stack([*crops, *(each.flip(-1) for each in crops)]).unique(dim=0)
    assert torch.equal(edits.crop_and_flip(image.repeat(800, 1, 1, 1)).unique(dim=0), possible)


def test_a_photo_shows_behind_the_figure_and_not_through_it(tmp_path):
    Image.new("RGB", (300, 200), "red").save(tmp_path / "red.png")
    (tmp_path / "broken.png").write_bytes(b"")
    images = torch.zeros(2, 3, 16, 16)
    images[..., :8] = 1
    shown = on_photos(images, load_photos(list_images([tmp_path])), 0.5)
    assert (shown[..., :8] == 1).all()
    torch.testing.assert_close(shown[..., 8:].mean((0, 2, 3)), torch.tensor([0.5, 0, 0]))
    with pytest.raises(MonitorError, match="none of the background photos"):
        load_photos(list_images([tmp_path / "broken.png"]))


@pytest.mark.parametrize(("name", "steps"), [("digits", 7), ("natural", 3)])
def test_a_preset_draws_varied_sets_from_all_its_edits(name, steps):
    preset, images = Preset(name), torch.rand(4, 3, 20, 20)
    shifts = preset.draw(40, np.random.default_rng(0), compound=False)
    assert {len(each.amounts) for each in shifts} == {steps}
    assert {each.families[0] for each in shifts} == set(preset.families)
    results = torch.stack([each.apply(images) for each in shifts])
    assert len(results.unique(dim=0)) == 40
    assert 0 <= results.min() < results.max() <= 1


@pytest.fixture(scope="module")
def rotation_bundle(labelled, tmp_path_factory):
    out = tmp_path_factory.mktemp("rotation") / "bundle"
    monitor(
        *("train", "--data", labelled, "--out", out, "--task", "rotation", "--epochs", 25),
        *("--shifts", "digits", "--group-size", 32, "--sets", 84, "--offline"),
    )
    return out


def test_a_rotation_bundle_is_evaluated_with_its_own_estimator(rotation_bundle, tmp_path):
    summary = json.loads((rotation_bundle / "manifest.json").read_text())["calibration"]
    assert (summary["shifts"], summary["group_size"]) == ("digits", 32)
    assert next(each["r"] for each in summary["estimators"] if each["name"] == "rotation") > 0.7
    assert [path.name for path in rotation_bundle.glob(".*")] == [".lock"]
    write_labelled(production_digits(), tmp_path)
    (record,) = json_lines("evaluate", "--bundle", rotation_bundle, "--json", tmp_path)
    assert record["estimators"]["rotation"]["mae"] < 0.06


def test_the_daemon_reports_rotation_beside_fused(rotation_bundle, start_daemon, incoming, db):
    write_digits(incoming, 100, severity=0.8)
    daemon = start_daemon(
        "--bundle", rotation_bundle, "--watch", incoming, "--db", db, "--window", 100
    )
    daemon.wait_for_metric("windows_total", 1)
    estimate = daemon.metric("estimator_accuracy_ratio", estimator="rotation")
    assert estimate < daemon.metric("reference_accuracy_ratio") - 0.05


@pytest.mark.parametrize(("estimator", "turns"), [("rotation", 4), ("atc", 0)])
def test_only_the_passes_that_are_needed_run_even_in_a_short_window(
    estimator, turns, rotation_bundle, tmp_path
):
    scorer, window = Scorer(load_bundle(rotation_bundle), estimator=estimator), Window()
    for image in scorer.measure(list_images(write_digits(tmp_path, 31))):
        window.add(image)
    signals = window.signals()
    assert (signals.rotation_hits.shape[1], signals.witness.size) == (turns, 0)
    assert scorer.score(window).result.estimates[estimator] > 0.7


def test_rotation_is_refused_for_a_bundle_without_its_head(scorer):
    with pytest.raises(MonitorError, match="needs a bundle from `train --task rotation`"):
        Scorer(scorer.bundle, estimator="rotation")


def test_backgrounds_are_checked_before_training(labelled, tmp_path):
    command = ("train", "--data", labelled, "--out", tmp_path / "out", "--backgrounds")
    assert "is for --shifts digits" in refusal(*command, labelled)
    assert "no such file or folder" in refusal(*command, tmp_path / "no", "--shifts", "digits")
