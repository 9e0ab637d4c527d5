import argparse
import datetime
import json

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torchvision import transforms

from monitor.attaching.input_choices import InputChoices
from monitor.common.errors import MonitorError
from monitor.imaging.decode import decode
from monitor.imaging.model_input import model_input
from monitor.imaging.ops import to_images
from monitor.models.adapters.checkpoint import load_strictly, read_state
from monitor.models.adapters.runner import Origin, Request
from monitor.models.adapters.specs import open_model, restore_model
from monitor.models.adapters.torch_runner import TorchRunner
from tests.attaching.users_models import Plain
from tests.helpers import encoded, unavailable

CPU = torch.device("cpu")


def pictures():
    coarse = np.random.default_rng(1).integers(256, size=(30, 40, 3), dtype=np.uint8)
    return [Image.fromarray(coarse).resize(size) for size in [(640, 427), (161, 333), (90, 90)]]


def our_input(picture, preprocessing):
    pixels = np.frombuffer(bytearray(decode(encoded(picture), preprocessing)), np.uint8)
    side = preprocessing.size
    return model_input(to_images(pixels.reshape(1, side, side, 3), CPU), preprocessing)


@torch.no_grad()
def assert_like_its_library(request, pipeline, model):
    """Both as it is opened, and as it comes back from a bundle's files."""
    opened = open_model(request)
    preprocessing = InputChoices().over(opened.preprocessing)
    inputs = torch.cat([our_input(each, preprocessing) for each in pictures()])
    theirs = torch.stack([pipeline(each) for each in pictures()])
    assert (inputs - theirs).abs().mean() < 0.002
    expected, runner = model(inputs), opened.runner
    restored = restore_model(runner.origin, runner.files(), expected.shape[1], None)
    for each in (runner, restored.ready_on(CPU, inputs)):
        scores, features = each(inputs)
        torch.testing.assert_close(scores, expected, atol=1e-3, rtol=1e-3)
        assert features.shape[1] != scores.shape[1]
    return opened


def test_published_timm_weights_run_as_in_timm():
    try:
        model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    except Exception as error:
        unavailable(str(error))
    pipeline = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    opened = assert_like_its_library(Request("timm:resnet18.a1_in1k"), pipeline, model)
    assert opened.classes[1].startswith("goldfish")


@pytest.mark.parametrize("name", ["mobilenetv3_small_050", "test_vit"])
def test_a_timm_checkpoint_sets_the_size_of_the_head(name, tmp_path):
    model = timm.create_model(name, num_classes=7).eval()
    save_file(model.state_dict(), path := tmp_path / "model.safetensors")
    pipeline = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    assert_like_its_library(Request(f"timm:{name}", path), pipeline, model)


@pytest.mark.parametrize("name", ["resnet18", "squeezenet1_1"])
def test_a_torchvision_checkpoint_runs_as_in_torchvision(name, tmp_path):
    model = torchvision.models.get_model(name, num_classes=7).eval()
    torch.save(model.state_dict(), path := tmp_path / "model.pth")
    pipeline = torchvision.models.get_model_weights(name).DEFAULT.transforms()
    assert_like_its_library(Request(f"torchvision:{name}", path), pipeline, model)


def save_hugging_face(folder, kind):
    labels = {"id2label": {0: "cat", 1: "dog", 2: "fox"}}
    if kind == "vit":
        sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        config = transformers.ViTConfig(image_size=32, intermediate_size=8, **sizes, **labels)
        processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    else:
        config = transformers.ResNetConfig(hidden_sizes=[8, 16], depths=[1, 1], **labels)
        processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 64})
    model = transformers.AutoModelForImageClassification.from_config(config).eval()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor


@pytest.mark.parametrize("kind", ["vit", "resnet"])
def test_a_hugging_face_folder_runs_as_in_transformers(kind, tmp_path):
    model, processor = save_hugging_face(tmp_path, kind)
    opened = assert_like_its_library(
        Request(str(tmp_path)),
        lambda picture: processor(picture, return_tensors="pt")["pixel_values"][0],
        lambda inputs: model(inputs).logits,
    )
    assert opened.classes == ["cat", "dog", "fox"]


def test_a_hugging_face_model_with_no_head_is_refused(tmp_path):
    save_hugging_face(tmp_path / "whole", "vit")[0].vit.save_pretrained(tmp_path)
    with pytest.raises(MonitorError, match=r"not a trained classifier.*classifier\.bias"):
        open_model(Request(str(tmp_path)))


def test_code_named_by_a_hugging_face_config_is_never_run_unasked(tmp_path):
    save_hugging_face(tmp_path, "vit")
    runner = open_model(Request(str(tmp_path))).runner
    (tmp_path / "own.py").write_text("raise SystemExit('it ran')")
    own = {"auto_map": {"AutoModelForImageClassification": f"{tmp_path}--own.Model"}}
    config = json.dumps(json.loads(runner.origin.config) | own)
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(MonitorError, match="--trust-code"):
        open_model(Request(str(tmp_path)))
    origin = runner.origin.model_copy(update={"config": config})
    assert not hasattr(restore_model(origin, runner.files(), 3, None).module.config, "auto_map")


@pytest.mark.parametrize("name", ["local-dir:resnet18", "no_such_net"])
def test_a_bundle_can_name_only_a_registered_architecture(name):
    files = TorchRunner(Plain(), origin := Origin(kind="timm", name=name)).files()
    with pytest.raises(MonitorError, match="no classifier named"):
        restore_model(origin, files, 10, None)


def prefixed(state, prefix):
    return {prefix + key: value for key, value in state.items()}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: prefixed(state, "module."),
        lambda state: prefixed(state, "_orig_mod.module."),
        lambda state: {"model": state, "epoch": 3, "args": argparse.Namespace(rate=0.1)},
        lambda state: {"model_state_dict": state, "optimizer_state_dict": {"state": {}}},
        lambda state: {
            "state_dict": prefixed(Plain(4).state_dict(), "model_ema.")
            | prefixed(state, "net._orig_mod.")
            | {"criterion.weight": torch.ones(4)}
        },
    ],
)
def test_checkpoints_are_unwrapped(wrap, tmp_path):
    state, model = Plain(4).state_dict(), Plain()
    torch.save(wrap(state), path := tmp_path / "saved.pt")
    load_strictly(model, read_state(path, trust_code=False), path)
    torch.testing.assert_close(model.state_dict(), state)


def test_every_kind_of_mismatch_is_listed():
    state = Plain().state_dict() | {"conv.bias": torch.ones(2)}
    del state["norm.bias"]
    listed = r"missing: norm.bias; unexpected: head.bias; .* conv.bias \(\[2\], not \[16\]\)"
    with pytest.raises(MonitorError, match=listed):
        load_strictly(Plain(), prefixed(state, "body.") | {"head.bias": torch.ones(2)}, "a.pt")


def test_a_checkpoint_with_pickled_objects_needs_trust(tmp_path):
    saved = {"model": Plain().state_dict(), "day": datetime.date(2020, 1, 1)}
    torch.save(saved, path := tmp_path / "saved.pt")
    with pytest.raises(MonitorError, match=r"datetime\.date.*--trust-code"):
        read_state(path, trust_code=False)
    assert "fc.bias" in read_state(path, trust_code=True)


def test_batch_norms_are_not_folded_where_that_changes_the_scores():
    class Reordered(Plain):
        def forward(self, images):
            return self.fc(self.hidden(self.norm(self.conv(images).relu()).flatten(1)))

    model, inputs = Reordered(), torch.randn(4, 1, 20, 20)
    nn.init.normal_(model.norm.bias)
    ready = TorchRunner(model, Origin(kind="code", name="")).ready_on(CPU, inputs)
    torch.testing.assert_close(ready(inputs).scores, model(inputs))


@pytest.mark.parametrize(
    ("choices", "steps"),
    [
        ({"size": (24, 70)}, [transforms.Resize((24, 70))]),
        ({"size": 32, "resize": 37}, [transforms.Resize(37), transforms.CenterCrop(32)]),
        (
            {"size": (40, 30), "resize": (45, 33)},
            [transforms.Resize((45, 33)), transforms.CenterCrop((40, 30))],
        ),
    ],
)
def test_flags_resize_as_torchvision_does(choices, steps):
    caffe = InputChoices(channels="bgr", mean=(104, 117, 123), std=1, **choices).over({})
    for picture in pictures():
        levels = transforms.Compose([*steps, transforms.PILToTensor()])(picture)
        expected = levels.flip(0) - torch.tensor([104, 117, 123]).view(3, 1, 1)
        assert (our_input(picture, caffe)[0] - expected).abs().mean() < 0.02
