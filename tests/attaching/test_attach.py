import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from torch import nn
from torchvision.transforms.functional import pil_to_tensor

from monitor import api
from monitor.attaching.attach import attach
from monitor.attaching.input_choices import InputChoices
from monitor.bundle.bundle import load_bundle, save_bundle
from monitor.common.errors import MonitorError
from monitor.datasets.labelled import list_labelled
from monitor.imaging.ops import to_images
from monitor.models.adapters.runner import Request
from monitor.training.recipe import Recipe
from monitor.training.train import train
from monitor.windows.scorer import Scorer
from tests.attaching.users_models import SIZE, Branching, ChannelsLast, Plain
from tests.helpers import json_lines, monitor, production_digits, refusal, write_digits

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
CPU = torch.device("cpu")
INPUTS = InputChoices(size=SIZE, channels="grey", mean=0.3, std=0.4)
MODELS = Path(__file__).with_name("users_models.py")


def as_input(images):
    return (torch.stack([pil_to_tensor(each.convert("L")) for each in images]) / 255 - 0.3) / 0.4


@pytest.fixture(scope="module")
def model(labelled):
    files = list_labelled(labelled)
    inputs = as_input(Image.open(item.path) for item in files.items)
    torch.manual_seed(0)
    model = Plain()
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    for rows in torch.randint(len(inputs), (300, 64)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(
            model(inputs[rows]), torch.tensor(files.labels)[rows]
        ).backward()
        optimiser.step()
    return model.eval()


@pytest.fixture(scope="module")
def weights(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "best.ckpt"
    torch.save({"state_dict": {f"model.{k}": v for k, v in model.state_dict().items()}}, path)
    return path


@pytest.fixture(scope="module")
def validation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("validation")
    for index, digit in enumerate(production_digits()[:400]):
        (folder / digit.label).mkdir(exist_ok=True)
        digit.image.save(folder / digit.label / f"{index}.png")
    return folder


@pytest.fixture(scope="module")
def attached(weights, validation, tmp_path_factory):
    out = tmp_path_factory.mktemp("attached") / "bundle"
    flags = f"--size {SIZE} --channels grey --mean 0.3 0.3 0.3 --std 0.4 --sets 84 --offline"
    monitor(
        *("attach", "--model", f"{MODELS}:Plain", "--weights", weights, "--trust-code"),
        *("--data", validation, "--out", out, *flags.split()),
    )
    return out


def export(model, path, batch=None, shape=(1, SIZE, SIZE)):
    axes = None if batch else {"x": {0: "n"}}
    example = (torch.zeros(batch or 2, *shape),)
    torch.onnx.export(model, example, path, input_names=["x"], dynamic_axes=axes, dynamo=False)
    return str(path)


def outputs_of(spec, validation, inputs=INPUTS):
    request = Request(spec, trust_code=True)
    classifier, data = attach(request, list_labelled(validation), inputs, CPU)
    with torch.no_grad():
        images = to_images(data.pixels(np.arange(37)), CPU)
        return classifier, classifier.network.ready_on(CPU)(images)


@pytest.fixture(scope="module")
def original(model, validation):
    return outputs_of(model, validation)[1]


def test_an_attached_model_predicts_as_it_does_alone(attached, model, tmp_path):
    paths = write_digits(tmp_path, 200, severity=0.4)
    results = api.load(attached).estimate(paths).images
    expected = model(as_input(map(Image.open, paths))).argmax(1).tolist()
    assert [int(each.predicted) for each in results] == expected


def test_the_bundle_of_a_function_holds_onnx_and_no_code(attached):
    kinds = {path.suffix or path.name for path in attached.iterdir()}
    assert kinds == {".json", ".safetensors", ".png", ".onnx", ".lock"}
    script = "import sys; from monitor import api; api.load(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, attached], text=True).split()
    assert "onnxruntime" in loaded
    assert not [name for name in loaded if "users_models" in name or name == "transformers"]


def test_the_daemon_sees_an_attached_model_fail(attached, start_daemon, incoming, db):
    daemon = start_daemon("--bundle", attached, "--watch", incoming, "--db", db, "--window", 200)
    write_digits(incoming, 200, start=400)
    daemon.wait_for_scored(200)
    assert daemon.metric("estimated_accuracy_ratio") > 0.9
    assert daemon.metric("alert_firing", rule="accuracy_drop") == 0
    write_digits(incoming, 400, severity=1, start=600)
    daemon.wait_for_metric("alert_firing", 1, rule="accuracy_drop")


@pytest.mark.parametrize(("r", "shown"), [(0.7, {"fused"}), (0.9, {"fused", "contrastive"})])
def test_contrastive_is_shown_only_where_it_tracks_accuracy(attached, tmp_path, r, shown):
    bundle = load_bundle(attached)
    fits = bundle.calibration.summary.estimators
    fits[:] = [each.model_copy(update={"r": r}) for each in fits]
    result = api.Monitor(Scorer(bundle)).estimate(write_digits(tmp_path, 50)).result
    assert set(result.estimates) == shown
    assert result.contrastive_accuracy > 0


@pytest.mark.parametrize("kind", ["onnx", "fixed batch", "nhwc", "softmax", "script", "export"])
def test_every_form_of_a_model_gives_the_same_outputs(kind, model, validation, original, tmp_path):
    path, example = tmp_path / "model.onnx", torch.zeros(3, 1, SIZE, SIZE)
    match kind:
        case "onnx":
            export(model, path)
        case "fixed batch":
            export(model, path, batch=5)
        case "nhwc":
            export(ChannelsLast(model).eval(), path, shape=(SIZE, SIZE, 1))
        case "softmax":
            export(nn.Sequential(model, nn.Softmax(1)).eval(), path)
        case "script":
            torch.jit.script(model).save(path := tmp_path / "model.pt")
        case "export":
            torch.export.save(torch.export.export(model, (example,)), path := tmp_path / "m.pt2")
    stated = INPUTS if kind == "script" else InputChoices(mean=0.3, std=0.4)
    classifier, outputs = outputs_of(str(path), validation, stated)
    assert classifier.architecture.backbone.origin.kind == "onnx"
    torch.testing.assert_close(outputs.logits, original.logits, atol=1e-3, rtol=0)
    torch.testing.assert_close(outputs.features, original.features, atol=1e-3, rtol=0)
    assert (outputs.embeddings * original.embeddings).sum(1).min() > 0.9


def test_a_model_with_no_features_to_be_had_uses_its_outputs(model, validation, tmp_path):
    spec = export(nn.Sequential(model, nn.Softsign()).eval(), tmp_path / "model.onnx")
    _, outputs = outputs_of(spec, validation)
    assert torch.equal(outputs.features, outputs.logits)


def test_a_model_with_one_output_has_two_classes(model, validation, tmp_path):
    for name in "38":
        shutil.copytree(validation / name, tmp_path / "data" / name)
        for path in list((tmp_path / "data" / name).iterdir()):
            Image.open(path).rotate(5).save(path.with_stem(f"{path.stem}-turned"))
    binary = Plain()
    binary.load_state_dict(model.state_dict())
    binary.fc.weight, binary.fc.bias = (
        nn.Parameter(each[8:9] - each[3:4]) for each in model.fc.parameters()
    )
    logit, sigmoid = (
        outputs_of(export(each.eval(), tmp_path / "model.onnx"), tmp_path / "data")[1].logits
        for each in (binary, nn.Sequential(binary, nn.Sigmoid()))
    )
    assert set(logit.argmax(1).tolist()) == {0, 1}
    torch.testing.assert_close(logit, sigmoid, atol=0.05, rtol=0)


def test_code_that_does_not_convert_must_be_named_by_the_config(
    attached, model, weights, validation, tmp_path
):
    request = Request(f"{MODELS}:Branching", weights, trust_code=True)
    classifier, _ = attach(request, list_labelled(validation), INPUTS, CPU)
    out = tmp_path / "bundle"
    save_bundle(out, classifier, load_bundle(attached).calibration)
    write_digits(tmp_path / "images", 40)
    assert "--code" in refusal("estimate", "--bundle", out, tmp_path / "images")
    with pytest.raises(MonitorError, match="no longer gives the scores"):
        load_bundle(out, f"{MODELS}:Doubled")
    assert api.load(out, code=Branching()).estimate(tmp_path / "images").result.images == 40

    shutil.copy(MODELS, tmp_path / "net.py")
    config = tmp_path / "monitor.toml"
    config.write_text('[models.digits]\nbundle = "bundle"\ncode = "net.py:Branching"\n')
    assert "40 images scored" in monitor("backfill", "--config", config, tmp_path / "images").stdout


@pytest.mark.parametrize("kind", ["function", "script", "pickle"])
def test_nothing_runs_code_without_the_users_word(kind, model, validation, tmp_path):
    path = tmp_path / "model.pt"
    torch.jit.script(model).save(path) if kind == "script" else torch.save(model, path)
    spec = f"{MODELS}:Plain" if kind == "function" else str(path)
    with pytest.raises(MonitorError, match="--trust-code"):
        attach(Request(spec), list_labelled(validation), INPUTS, CPU)


@pytest.mark.parametrize(
    ("inputs", "classes", "complaint"),
    [
        (InputChoices(), None, "pass --mean and --std"),
        (replace(INPUTS, size=32), None, r"fails on input \[1, 32, 32\]"),
        (replace(INPUTS, resize=16), None, "resize 16 is under the size 20x20"),
        (replace(INPUTS, std=0), None, "std.*greater than 0"),
        (INPUTS, list("012"), "has 10 classes, and --classes names 3"),
        (INPUTS, list("1234567890"), "near chance.*class order"),
    ],
)
def test_a_wrong_description_is_refused_before_the_long_work(
    inputs, classes, complaint, model, validation, tmp_path
):
    request = Request(export(model, tmp_path / "model.onnx"))
    with pytest.raises(MonitorError, match=complaint):
        attach(request, list_labelled(validation), inputs, CPU, classes=classes)


def test_the_cost_of_an_onnx_model_is_counted(model, validation, tmp_path):
    classifier, _ = outputs_of(export(model, tmp_path / "model.onnx", batch=4), validation)
    products = 16 * 8 * 8 * 25 + 16 * 8 * 8 * 48 + 48 * 10
    assert classifier.architecture.backbone.origin.operations == 2 * products


def test_onnx_weights_in_a_second_file_go_into_the_bundle(model, validation, original, tmp_path):
    path = export(model, tmp_path / "model.onnx")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="model.data")
    torch.testing.assert_close(outputs_of(path, validation)[1].logits, original.logits)


def test_a_missing_runtime_gives_the_command_that_installs_it(attached, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(MonitorError, match="pip install onnx onnxruntime onnxscript"):
        load_bundle(attached)


def test_paths_pictures_and_tensors_give_the_commands_estimate(attached, tmp_path):
    paths = write_digits(tmp_path, 80, severity=0.5)
    (expected,) = json_lines("estimate", "--bundle", attached, "--json", tmp_path)
    pictures = [Image.open(path) for path in paths]
    tensors = torch.stack([pil_to_tensor(each) for each in pictures])
    loaded = api.load(attached, precision="fp32")
    results = [
        *map(loaded.estimate, (tmp_path, paths, iter(pictures), tensors, list(tensors / 255))),
        loaded.estimate(as_input(pictures), preprocessed=True),
    ]
    for each in results:
        assert each.result.estimated_accuracy == pytest.approx(expected["estimated_accuracy"], 1e-4)
    for wrong, complaint in [
        (as_input(pictures), "preprocessed=True"),
        (tensors.permute(0, 2, 3, 1), "height, width"),
        ([], "no images"),
        ([3], "int is not a path"),
    ]:
        with pytest.raises(MonitorError, match=complaint):
            loaded.estimate(wrong)


def test_attaching_a_module_leaves_it_and_the_random_state_alone(model, validation, tmp_path):
    for name in "0123":
        shutil.copytree(validation / name, tmp_path / "data" / name)
    mine = Plain()
    mine.load_state_dict(model.state_dict())
    before = torch.get_rng_state()
    stated = {"size": SIZE, "channels": "grey", "mean": 0.3, "std": 0.4}
    loaded = api.attach(mine, tmp_path / "data", tmp_path / "out", sets=84, offline=True, **stated)
    assert mine.training
    torch.testing.assert_close(mine.state_dict(), model.state_dict(), atol=0, rtol=0)
    assert torch.equal(before, torch.get_rng_state())
    assert loaded.classes == list("0123456789")
    known = [each.image for each in production_digits()[400:] if each.label in "0123"]
    assert loaded.estimate(known).result.estimated_accuracy > 0.88
    assert json.loads((tmp_path / "out/manifest.json").read_text())["model"]["backbone"]["frozen"]


@pytest.mark.parametrize("names", ["0123456789", "0123456"])
def test_any_torch_model_can_be_fine_tuned(names, weights, labelled, tmp_path):
    for name in names:
        shutil.copytree(labelled / name, tmp_path / name)
    recipe = Recipe(init=f"{MODELS}:Plain", weights=weights, trust_code=True, inputs=INPUTS)
    classifier, data = train(list_labelled(tmp_path), replace(recipe, epochs=12), CPU)
    assert classifier.architecture.classes == list(names)
    assert classifier.architecture.backbone.origin.kind == "onnx"
    assert not classifier.architecture.frozen
    rows = np.flatnonzero(~np.isin(data.hashes, classifier.trained_on))
    logits = classifier.network(to_images(data.pixels(rows), CPU)).logits
    assert np.mean(logits.argmax(1).numpy() == data.labels[rows]) > 0.8
