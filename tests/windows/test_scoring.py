from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from sklearn.metrics import roc_auc_score

from monitor.config.settings import WindowSettings
from monitor.estimators.registry import ESTIMATORS
from monitor.imaging.preprocessing import Preprocessing
from monitor.inference.top1 import Matcher
from monitor.models.device import for_inference
from monitor.models.network import Network
from monitor.sources.files import list_images
from monitor.windows.scorer import Scorer
from monitor.windows.windower import split_into_windows
from tests.helpers import digit_images, production_digits, write_digits

CPU = torch.device("cpu")


@pytest.fixture
def window_of(scorer, tmp_path_factory):
    def measure(images):
        folder = tmp_path_factory.mktemp("window")
        for index, image in enumerate(images):
            image.save(folder / f"{index:04}.png")
        measured = scorer.measure(list_images([folder]))
        (window,) = split_into_windows(measured, WindowSettings(size=10_000))
        return window

    return measure


@pytest.fixture
def score(scorer, window_of):
    return lambda images: scorer.score(window_of(images))


def true_accuracy(scored):
    pairs = zip(scored.images, production_digits(), strict=False)
    return np.mean([image.predicted == digit.label for image, digit in pairs])


def with_sensor_noise(image, random):
    levels = np.asarray(image) + random.normal(0, 2, image.size)
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))


def test_a_healthy_window_reads_healthy(score):
    scored = score(digit_images(500))
    result = scored.result
    assert result.estimated_accuracy == pytest.approx(true_accuracy(scored), abs=0.015)
    assert result.lower <= true_accuracy(scored) <= result.upper
    assert not result.out_of_range
    assert not result.images_changed


def test_the_estimate_follows_a_drop(score):
    scored = score(
        [ImageOps.invert(image) if i % 2 else image for i, image in enumerate(digit_images(500))]
    )
    assert true_accuracy(scored) < 0.75
    assert scored.result.images_changed
    assert scored.result.lower < true_accuracy(scored) < scored.result.upper < 0.75
    assert scored.result.upper < scored.result.reference_accuracy - 0.05


def test_the_papers_estimator_reads_a_healthy_window_healthy_without_the_witness(scorer, tmp_path):
    write_digits(tmp_path, 500)
    plain = Scorer(scorer.bundle, estimator="contrastive")
    (window,) = split_into_windows(plain.measure(list_images([tmp_path])), WindowSettings())
    result = plain.score(window).result
    assert window.signals().witness.size == 0
    assert result.estimates == {"contrastive": pytest.approx(result.reference_accuracy, abs=0.06)}


def test_a_window_of_one_class_reads_healthy(score):
    sevens = [digit.image for digit in production_digits() if digit.label == "7"]
    assert score(sevens).result.estimated_accuracy > 0.93


def test_the_images_that_are_wrong_are_the_ones_it_doubts(score):
    scored = score(digit_images(500, severity=0.75))
    pairs = zip(scored.images, production_digits(), strict=True)
    right = [image.predicted == digit.label for image, digit in pairs]
    chances = [image.probability_correct for image in scored.images]
    assert roc_auc_score(right, chances) > 0.8
    assert np.mean(chances) == pytest.approx(scored.result.estimated_accuracy, abs=1e-6)
    for name, entry in scored.result.classes.items():
        mine = [image.predicted == name for image in scored.images]
        assert entry["images"] == sum(mine)
        assert entry["estimated_accuracy"] == pytest.approx(np.mean(right, where=mine), abs=0.3)


def test_a_smaller_window_has_a_wider_interval(score):
    small, large = (score(digit_images(count)).result for count in (40, 500))
    assert small.upper - small.lower > 1.2 * (large.upper - large.lower)


@pytest.mark.parametrize(("level", "spread"), [(0, 0), (255, 0), (20, 2), (128, 60)])
def test_blank_frames_and_noise_read_low_and_out_of_range(score, level, spread):
    frames = np.random.default_rng(0).normal(level, spread, (200, 20, 20)).clip(0, 255)
    result = score([Image.fromarray(frame.astype(np.uint8)) for frame in frames]).result
    assert result.estimated_accuracy < 0.3
    assert (result.out_of_range, result.lower) == (True, 0)


def test_blank_frames_are_unknown_under_any_estimator(scorer, window_of):
    window = window_of([Image.new("L", (20, 20), level) for level in range(100)])
    for name in set(ESTIMATORS) - {"rotation"}:
        result = Scorer(scorer.bundle, estimator=name, precision="fp32").score(window).result
        assert result.out_of_range
        assert (result.lower, result.upper) == (0, 1)


def test_names_and_order_do_not_matter(score):
    images = digit_images(300, severity=0.4)
    forward, backward = score(images), score(images[::-1])
    assert forward.result.contrastive_accuracy == backward.result.contrastive_accuracy
    assert forward.result.estimates == pytest.approx(backward.result.estimates, abs=1e-4)


def test_runs_of_near_identical_frames_widen_the_interval_and_cause_no_drop(score):
    random = np.random.default_rng(0)
    video = [with_sensor_noise(image, random) for image in digit_images(20) for _ in range(25)]
    repeated, varied = score(video).result, score(digit_images(500)).result
    assert repeated.distinct_images == 20
    assert repeated.upper > repeated.reference_accuracy - 0.02
    assert repeated.upper - repeated.lower > 1.3 * (varied.upper - varied.lower)


@pytest.mark.parametrize(
    "frame", [digit_images(1)[0], Image.new("L", (20, 20), 12)], ids=["stuck", "covered"]
)
def test_a_stuck_or_covered_camera_is_one_frame(score, frame):
    random = np.random.default_rng(0)
    result = score([with_sensor_noise(frame, random) for _ in range(100)]).result
    assert (result.distinct_images, result.lower, result.upper) == (1, 0, 1)


@pytest.mark.parametrize(("count", "estimated"), [(1, False), (29, False), (30, True), (65, True)])
def test_thirty_images_are_needed_for_an_estimate(score, count, estimated):
    scored = score(digit_images(count))
    assert scored.result.images == len(scored.images) == count
    assert (scored.result.estimated_accuracy is not None) == estimated


def test_unreadable_images_are_recorded_and_change_no_figure(scorer, tmp_path, score):
    write_digits(tmp_path, 60)
    (tmp_path / "00030-broken.jpg").write_bytes(b"junk")
    (window,) = split_into_windows(scorer.measure(list_images([tmp_path])), WindowSettings())
    scored = scorer.score(window)
    assert (scored.result.images, scored.result.unreadable) == (60, 1)
    assert "not an image" in scored.images[-1].error
    assert scored.result.estimates == pytest.approx(
        score(digit_images(60)).result.estimates, abs=1e-4
    )


@pytest.mark.parametrize("count", [20, 64, 100, 450])
def test_top1_has_the_same_number_of_negatives_at_any_window_size(window_of, count):
    """With random embeddings, an image picks its own view once in `group_size`."""
    signals, random = window_of(digit_images(count + 8)).signals(), np.random.default_rng(0)
    top1 = []
    for _ in range(4000 // count):
        shape = signals.embeddings.shape
        noise = replace(
            signals,
            embeddings=random.standard_normal(shape, np.float32),
            view_embeddings=random.standard_normal(shape, np.float32),
        )
        match = Matcher(8, 0.01, 0, noise.take(np.arange(8)))
        top1.append(match(noise.take(np.arange(8, 8 + (3 if count == 20 else count)))).top1)
    assert np.mean(top1) == pytest.approx(1 / 8, abs=0.035)


@pytest.mark.parametrize("size", [16, 32, 100])
@pytest.mark.parametrize("backbone", ["lenet5", "resnet18"])
def test_the_inference_copy_computes_what_the_network_does(backbone, size):
    torch.manual_seed(0)
    network, images = Network(backbone, 5, Preprocessing(size=size)), torch.rand(8, 3, size, size)
    with torch.no_grad():
        network(images)  # Moves the batch norms' statistics off their starting values.
        torch.testing.assert_close(
            for_inference(network, CPU)(images), network.eval()(images), atol=1e-4, rtol=1e-3
        )
