"""The compiled and the bfloat16 passes give plain float32's answers, or step down."""

import logging
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from monitor.attaching.half_views import with_half_views
from monitor.attaching.trial_run import try_out
from monitor.common.cores import usable_cores
from monitor.common.errors import MonitorError, Unavailable
from monitor.config.settings import WindowSettings
from monitor.imaging.preprocessing import Preprocessing
from monitor.imaging.views import DRAWS, ViewSettings, simclr_views
from monitor.inference import runtime_choice
from monitor.inference.lanes import Lanes
from monitor.inference.passes import Models, Passes
from monitor.inference.precision_audit import Audit
from monitor.inference.runtime_choice import Plan, choose_runtime
from monitor.models.adapters.runner import Origin, Request
from monitor.models.adapters.specs import open_model
from monitor.models.adapters.torch_runner import TorchRunner
from monitor.models.attached import Attached
from monitor.models.classifier import Architecture, Classifier
from monitor.models.network import Outputs
from monitor.sources.files import list_images
from monitor.windows.scorer import Scorer
from monitor.windows.windower import split_into_windows
from tests.helpers import figures, json_lines, write_digits

CPU = torch.device("cpu")
NO_HASHES = np.empty(0, np.int64)


def random_pixels(count, size=16):
    return np.random.default_rng(0).integers(0, 256, (count, size, size, 3), np.uint8)


def windows_of(scorer, folder, size=500):
    measured = scorer.measure(list_images([folder]))
    return list(map(scorer.score, split_into_windows(measured, WindowSettings(size=size))))


def attached(runner, size):
    preprocessing = Preprocessing(size=size)
    adaptation, _ = try_out(runner, torch.randn(2, 3, size, size), preprocessing, frozen=True)
    names = list(map(str, range(adaptation.outputs)))
    architecture = Architecture(backbone=adaptation, classes=names, preprocessing=preprocessing)
    network = Attached(runner, adaptation, preprocessing).eval()
    return Classifier(with_half_views(architecture, network), network, NO_HASHES)


def built(backbone, size):
    architecture = Architecture(
        backbone=backbone, classes=["a", "b", "c"], preprocessing=Preprocessing(size=size)
    )
    network = architecture.build().eval()
    return Classifier(with_half_views(architecture, network), network, NO_HASHES)


def small_net():
    layers = (nn.Conv2d(3, 8, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(*layers, nn.Linear(8, 5)).eval()


def in_zoo(module, size):
    return attached(TorchRunner(module, Origin(kind="timm", name="test")), size)


def as_onnx(tmp_path, batch):
    path, free = tmp_path / "model.onnx", None if batch else ({0: torch.export.Dim.AUTO},)
    example = (torch.zeros(batch or 2, 3, 32, 32),)
    torch.onnx.export(small_net(), example, path, dynamic_shapes=free, external_data=False)
    return attached(open_model(Request(str(path))).runner, 32)


def noisy(logit_noise=0.0, embedding_noise=0.0):
    """Logits and embeddings that are a few of an image's pixels, with as much noise as asked."""

    def model(images):
        flat = images.flatten(1) - 0.5
        logits = 20 * flat[:, :5] + logit_noise * flat[:, 5:10]
        embeddings = nn.functional.normalize(flat[:, 10:30] + embedding_noise * flat[:, 30:50])
        return Outputs(logits, embeddings, flat[:, :4])

    return Models(model)


def rough_and_exact(rough):
    exact = Passes(noisy(), CPU, ViewSettings())
    return replace(exact, rough=rough, audit=Audit()), exact


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    torch.set_num_threads(count := min(3, usable_cores()))
    yield count
    torch.set_num_threads(before)


def test_the_default_gives_the_answers_of_fp32_in_any_batches(scorer, tmp_path, threads):
    write_digits(tmp_path, 500)
    write_digits(tmp_path, 500, severity=1, start=500)
    fast = Scorer(scorer.bundle)
    assert (fast.measurer.lanes.plan.runtime, len(fast.measurer.lanes.plan.lanes)) == (
        "OpenVINO",
        threads,
    )
    assert scorer.measurer.lanes.plan.runtime == "PyTorch"
    first, plain = windows_of(fast, tmp_path), windows_of(scorer, tmp_path)
    fast.measurer.batch_size = 37
    for ours, again, theirs in zip(first, windows_of(fast, tmp_path), plain, strict=True):
        assert [row.key for row in ours.images] == [row.key for row in theirs.images]
        same = [a.predicted == b.predicted for a, b in zip(ours.images, theirs.images, strict=True)]
        assert np.mean(same) >= 0.995
        estimate = ours.result.estimated_accuracy
        assert estimate == pytest.approx(theirs.result.estimated_accuracy, abs=0.01)
        assert estimate == pytest.approx(again.result.estimated_accuracy, abs=0.002)
    assert torch.get_num_threads() == threads


def test_the_commands_take_the_fast_path_by_default(
    watch, incoming, bundle, db, sample, monkeypatch
):
    monkeypatch.delenv("MONITOR_PRECISION")
    write_digits(incoming, 100)
    daemon = watch("--window", 100)
    daemon.wait_for_scored(100)
    assert "scoring on cpu (OpenVINO" in daemon.log
    (window,) = json_lines("estimate", "--bundle", bundle, "--json", incoming)
    accuracy = daemon.metric("estimated_accuracy_ratio")
    assert accuracy == pytest.approx(window["estimated_accuracy"], abs=0.01)
    assert figures([window])[:3] == pytest.approx(sample.figures.expected[:3], abs=0.01)


@pytest.mark.parametrize(
    "make",
    [
        lambda _: built("resnet18", 192),
        lambda _: built("densenet40", 32),
        lambda _: in_zoo(small_net(), 192),
        lambda folder: as_onnx(folder, None),
        lambda folder: as_onnx(folder, 4),
    ],
    ids=["resnet", "densenet", "attached", "onnx", "onnx-fixed-batch"],
)
def test_each_kind_of_model_compiles_to_what_it_computes(make, tmp_path):
    torch.manual_seed(0)
    classifier = make(tmp_path)
    plan = choose_runtime(classifier, None, CPU)
    assert plan.runtime == "OpenVINO"
    pixels = random_pixels(7, classifier.architecture.preprocessing.size)
    ours, plain = replace(plan.lanes[0], rough=None)(pixels), Passes.of(classifier, CPU)(pixels)
    for name, expected in vars(plain).items():
        np.testing.assert_allclose(vars(ours)[name], expected, atol=1e-3, err_msg=name)


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = small_net()

    def forward(self, images):
        return self.inner(images if images.abs().sum() > 0 else images + 1)


def test_a_model_that_compiles_to_other_answers_runs_uncompiled(caplog):
    with caplog.at_level(logging.INFO):
        assert choose_runtime(in_zoo(Branching(), 32), None, CPU).runtime == "PyTorch"
    assert "compiled, it gives other logits" in caplog.text


def test_without_openvino_a_model_runs_uncompiled_and_the_log_says_how_to_get_it(
    monkeypatch, caplog
):
    monkeypatch.setitem(sys.modules, "openvino", None)
    with caplog.at_level(logging.INFO):
        assert choose_runtime(in_zoo(small_net(), 32), None, CPU).runtime == "PyTorch"
    assert "pip install openvino" in caplog.text


def test_bfloat16_is_not_taken_where_it_is_no_faster(scorer, monkeypatch):
    monkeypatch.setattr(runtime_choice, "has_fast_bfloat16", lambda _: True)
    for cost, chosen in ((0.5, "bfloat16"), (1.0, "float32")):

        def seconds(passes, size, models, count, cost=cost):
            return 1.0 if models is passes.exact else cost

        monkeypatch.setattr(runtime_choice, "_seconds", seconds)
        assert (
            str(choose_runtime(scorer.bundle.classifier, None, CPU)) == f"cpu (OpenVINO, {chosen})"
        )


def test_close_calls_are_decided_in_float32():
    passes, exact = rough_and_exact(noisy(logit_noise=2))
    pixels = random_pixels(2000)
    expected = exact(pixels).predicted
    assert np.mean(replace(exact, exact=passes.rough)(pixels).predicted == expected) < 0.97
    parts = [passes(each) for each in np.split(pixels, 100)]
    assert np.mean(np.concatenate([each.predicted for each in parts]) == expected) >= 0.998
    assert passes.in_use is passes.rough


@pytest.mark.parametrize(("noise", "steps_down"), [(0.03, False), (0.3, True)])
def test_embeddings_that_drift_step_down_to_float32(noise, steps_down, caplog):
    passes, exact = rough_and_exact(noisy(embedding_noise=noise))
    pixels = random_pixels(20)
    assert np.array_equal(passes(pixels).embeddings, exact(pixels).embeddings) == steps_down
    assert (passes.in_use is passes.exact) == steps_down == ("Stepping down" in caplog.text)


def test_drift_that_begins_with_a_shift_steps_down_too():
    def model(images):
        return noisy(embedding_noise=float(images.mean() < 0.4)).model(images)

    passes, _ = rough_and_exact(Models(model))
    passes(random_pixels(100))
    assert passes.in_use is passes.rough
    passes(random_pixels(3000) // 2)
    assert passes.in_use is passes.exact


def test_nan_in_bfloat16_alone_is_scored_in_float32():
    passes, exact = rough_and_exact(noisy(logit_noise=np.nan))
    np.testing.assert_array_equal(passes(random_pixels(5)).logits, exact(random_pixels(5)).logits)


def with_model(scorer, change):
    """A scorer whose model's images go through `change` first."""
    other = Scorer(scorer.bundle, precision="fp32")
    (passes,) = other.measurer.lanes.plan.lanes
    models = replace(passes.exact, model=lambda images: passes.exact.model(change(images)))
    other.measurer.lanes = Lanes(Plan([replace(passes, exact=models)], other.batch_size, ""))
    return other


def test_an_image_that_gives_nan_is_set_aside_and_a_model_that_always_does_is_an_error(
    scorer, tmp_path
):
    write_digits(tmp_path, 40)
    Image.new("L", (28, 28)).save(tmp_path / "00007-black.png")
    scaled = with_model(scorer, lambda x: x + 0 / x.amax((1, 2, 3), keepdim=True))
    (window,) = windows_of(scaled, tmp_path)
    assert (window.result.images, window.result.unreadable) == (40, 1)
    assert window.images[-1].key.endswith("black.png")
    assert window.images[-1].error == "the model returned NaN"
    with pytest.raises(MonitorError, match="NaN for a test pattern too"):
        windows_of(with_model(scorer, lambda images: images * np.nan), tmp_path)


def test_a_device_out_of_memory_gets_smaller_batches_and_then_is_waited_for(scorer, tmp_path):
    write_digits(tmp_path, 100)
    room = [9]

    def allocate(images):
        if len(images) > room[0]:
            torch.empty(2**50)
        return images

    cramped = with_model(scorer, allocate)
    expected = pytest.approx(windows_of(scorer, tmp_path)[0].result.estimated_accuracy, abs=1e-5)
    assert windows_of(cramped, tmp_path)[0].result.estimated_accuracy == expected
    assert 4 <= cramped.measurer.lanes.batch_size <= 9
    room[0] = 0
    with pytest.raises(Unavailable, match="no memory for even one image"):
        windows_of(cramped, tmp_path)
    room[0] = 1
    assert windows_of(cramped, tmp_path)[0].result.estimated_accuracy == expected


@pytest.mark.parametrize(
    ("backbone", "size", "halved"),
    [("resnet18", 224, True), ("resnet18", 160, False), ("lenet5", 224, False)],
)
def test_views_are_halved_for_large_images_where_the_model_takes_that(backbone, size, halved):
    settings = built(backbone, size).architecture.views
    view = simclr_views(torch.rand(1, 3, size, size), torch.rand(1, DRAWS), settings)
    assert view.shape[-1] == (size // 2 if halved else size)


def test_compiling_opens_no_socket_and_leaves_nothing_at_home(bundle, tmp_path):
    script = (
        "import sys\n"
        "sys.addaudithook(lambda event, _: event in sys.argv and print(event, flush=True))\n"
        "from monitor import api\n"
        "print(api.load(sys.argv[1])._scorer.measurer.lanes.plan.runtime)\n"
        "print(sys.modules['openvino_telemetry'])"
    )
    events = ("socket.connect", "socket.getaddrinfo", "urllib.Request", "os.fork")
    done = subprocess.run(
        [sys.executable, "-c", script, bundle, *events],
        env=os.environ | {"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "OpenVINO\nNone\n", done.stderr
    assert not (tmp_path / "intel").exists()


def test_a_fork_is_told_to_load_the_bundle_itself(scorer, monkeypatch):
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.raises(MonitorError, match="load it in each process"):
        scorer.measure([])
