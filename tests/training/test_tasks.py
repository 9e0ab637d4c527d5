"""The self-supervised tasks, the backbones, and training's settings."""

import math
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import normalize

from monitor.bundle.bundle import load_bundle, save_bundle
from monitor.cli.train import command
from monitor.common.errors import MonitorError
from monitor.datasets.decoded import load_dataset
from monitor.datasets.labelled import list_labelled
from monitor.imaging.preprocessing import Preprocessing
from monitor.imaging.views import DRAWS, ViewSettings, crop_areas, simclr_views
from monitor.inference.labelled_sets import score_rows
from monitor.inference.lanes import Lanes
from monitor.inference.runtime_choice import choose_runtime
from monitor.inference.top1 import Matcher
from monitor.models import training_checkpoints, training_loop
from monitor.models.backbones import BACKBONES, find_backbone
from monitor.models.classifier import Architecture
from monitor.models.device import for_inference
from monitor.models.network import Network
from monitor.models.tasks import TASKS
from monitor.models.tasks.base import TaskSettings
from monitor.models.tasks.momentum import MOMENTUM
from monitor.training.recipe import Recipe
from monitor.training.train import train

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def trained(labelled):
    """Trains on the test digits, decoded once."""
    files = list_labelled(labelled)
    data = load_dataset(files, Preprocessing(size=20))
    return lambda folder=None, **settings: train(
        files, Recipe(**{"epochs": 2} | settings), CPU, folder, lambda *_: data
    )


def weights(classifier, part=""):
    state = classifier.network.state_dict()
    return torch.cat([each.flatten() for name, each in state.items() if name.startswith(part)])


def task_and_batch(name):
    torch.manual_seed(0)
    architecture = Architecture(
        backbone="lenet5", classes=["a", "b"], preprocessing=Preprocessing(size=16), task=name
    )
    network, inputs = architecture.build().eval(), torch.rand(6, 3, 16, 16)
    task = TASKS[name](network, TaskSettings(architecture.views, 0.2, architecture.width, 10))
    return task.eval(), network, inputs, network(inputs)


def test_moco_equals_the_formula_written_out_and_then_queues_its_keys():
    task, network, inputs, outputs = task_and_batch("moco-v2")
    queue, rows = task.queue.clone(), outputs.embeddings.detach()
    losses = []
    for at, query in enumerate(rows):
        own = math.exp(query @ rows[(at + 3) % 6] / 0.2)
        losses.append(-math.log(own / (own + sum(math.exp(query @ key / 0.2) for key in queue))))
    assert task.loss(network, inputs, outputs).item() == pytest.approx(sum(losses) / 6, rel=1e-4)
    torch.testing.assert_close(task.queue, torch.cat([rows.roll(3, 0), queue[:4]]))


def test_byol_predicts_a_target_that_follows_slowly_and_gets_no_gradient():
    task, network, inputs, outputs = task_and_batch("byol")
    predicted = normalize(task.predictor(outputs.embeddings))
    expected = 2 - 2 * (predicted * outputs.embeddings.roll(3, 0)).sum(1).mean()
    loss = task.loss(network, inputs, outputs)
    torch.testing.assert_close(loss, expected)
    loss.backward()
    assert all(each.grad is None for each in task.target_encoder.parameters())

    before = network.class_head.bias.detach().clone()
    network.class_head.bias.data += 1
    task.loss(network, inputs, outputs)
    torch.testing.assert_close(task.target_encoder.network.class_head.bias, before + 1 - MOMENTUM)


def test_byol_cannot_see_what_sets_all_views_apart_from_all_images():
    head, features = TASKS["byol"].head(8), torch.randn(12, 8)
    marked = torch.cat([features[:6], features[6:] + 3])
    torch.testing.assert_close(head(marked), head(features), atol=1e-4, rtol=0)


@pytest.mark.parametrize("task", TASKS)
def test_a_task_is_learned_beside_the_classes_and_kept_in_a_bundle(task, trained, scorer, tmp_path):
    classifier, data = trained(task=task, epochs=10, batch_size=64)
    save_bundle(tmp_path, classifier, scorer.bundle.calibration)
    classifier = load_bundle(tmp_path).classifier
    images = score_rows(
        Lanes(choose_runtime(classifier, None, CPU, "fp32")), data, torch.arange(400).numpy()
    )
    signals = images.signals
    assert images.correct.mean() > 0.8
    # Chance is 1 in 64, and 1 in 4.
    assert Matcher.of(signals, signals)(signals).top1 > 0.1
    assert signals.rotation_hits.shape == (400, 4 if task == "rotation" else 0)
    assert task != "rotation" or signals.rotation_hits.mean(0).min() > 0.5
    assert classifier.architecture.frozen == (task in ("rotation", "none"))


@pytest.mark.parametrize(
    "setting",
    [
        *({"task_weight": 2}, {"temperature": 0.5}, {"crop_strength": 0}, {"seed": 1}),
        *({"colour_strength": 0}, {"jitter": (0, 0.8, 0.8, 0.2)}, {"mixed_precision": True}),
        *({"batch_size": 100}, {"learning_rate": 1e-3}),
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_a_setting_reaches_training(setting, trained):
    usual, changed = (weights(trained(epochs=1, **each)[0]) for each in ({}, setting))
    assert changed.isfinite().all()
    assert not torch.equal(usual, changed)


def test_pre_training_leaves_the_backbone_to_the_task_alone(trained, labelled):
    files = list_labelled(labelled)
    renamed = replace(files, labels=[(label + 1) % 10 for label in files.labels])
    linear, tuned = (trained(pretrain=each)[0] for each in ("linear", "fine-tune"))
    other = train(renamed, Recipe(epochs=2, pretrain="linear"), CPU)[0]
    assert torch.equal(weights(linear, "backbone"), weights(other, "backbone"))
    assert not torch.equal(weights(linear, "class_head"), weights(other, "class_head"))
    assert not torch.equal(weights(linear, "backbone"), weights(tuned, "backbone"))


@pytest.fixture
def interrupt(monkeypatch):
    """Saves at every step, and stops training once, before the step with this count."""
    monkeypatch.setattr(training_checkpoints.Checkpoint, "due", True)
    schedule, taken = training_loop._schedule, []

    def at(count):
        def counted(step, steps):
            taken.append(step)
            if len(taken) == count:
                raise KeyboardInterrupt
            return schedule(step, steps)

        monkeypatch.setattr(training_loop, "_schedule", counted)
        return taken

    return at


@pytest.mark.parametrize(
    ("settings", "stop"),
    [({"task": "moco-v2"}, 5), ({"task": "rotation"}, 10), ({"pretrain": "linear"}, 20)],
)
def test_a_resumed_run_ends_exactly_as_an_unbroken_one(
    settings, stop, trained, interrupt, tmp_path
):
    unbroken = trained(**settings)[0]
    taken = interrupt(stop)
    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path, **settings)
    resumed = trained(tmp_path, **settings)[0]
    assert taken[stop] == taken[stop - 1] > 0
    assert torch.equal(weights(resumed), weights(unbroken))


def test_another_run_or_a_damaged_checkpoint_starts_afresh(trained, interrupt, tmp_path, caplog):
    taken = interrupt(5)
    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path)
    (first,) = tmp_path.iterdir()
    trained(tmp_path, temperature=0.1)
    assert taken[5] == 0
    first.write_bytes(first.read_bytes()[:1000])
    assert torch.equal(weights(trained(tmp_path)[0]), weights(trained()[0]))
    assert "is damaged" in caplog.text


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"task": "jigsaw"}, "unknown task 'jigsaw'; choose from simclr"),
        ({"task": "byol", "temperature": 0.1}, "byol has no temperature"),
        ({"task": "none", "pretrain": "linear"}, "need a task"),
        ({"jitter": (0.5,)}, "brightness, contrast, saturation and hue"),
        ({"jitter": (0.5, 0.5, 0.5, 3)}, "jitter.3"),
        ({"task_weight": math.nan}, "must be a number"),
    ],
)
def test_settings_that_make_no_sense_are_refused(settings, complaint):
    with pytest.raises(MonitorError, match=complaint):
        Recipe(**settings)


@pytest.mark.parametrize("strength", [0, 0.5, 0.92, 1.3, 1.84])
def test_crop_strength_is_the_papers(strength):
    smallest, largest = crop_areas(strength)
    assert (1 - smallest) + (1 - largest) == pytest.approx(strength)
    assert 0 < smallest <= largest + 1e-9 <= 1 + 1e-9


def test_solarizing_takes_its_share_of_the_views():
    torch.manual_seed(0)
    settings = ViewSettings(colour_strength=0, solarize_chance=0.2)
    views = simclr_views(torch.ones(2000, 3, 4, 4), torch.rand(2000, DRAWS), settings)
    assert (views.mean((1, 2, 3)) < 0.5).float().mean() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(
    ("name", "millions"),
    [
        *(("DenseNet-40-12", 1.02), ("ResNet-26", 0.37), ("ResNet-44", 0.66), ("VGG-11", 9.23)),
        *(("VGG-19", 20.04), ("ResNet-34", 21.28), ("ResNet-50", 23.51)),
    ],
)
def test_a_backbone_has_its_published_size_and_an_equal_inference_copy(name, millions):
    torch.manual_seed(0)
    for size in (16, 70):
        network, images = Network(name, 5, Preprocessing(size=size)), torch.rand(2, 3, size, size)
        with torch.no_grad():
            assert network(images).features.shape == (2, find_backbone(name).width)
            torch.testing.assert_close(
                for_inference(network, CPU)(images), network.eval()(images), atol=1e-3, rtol=1e-3
            )
    count = sum(each.numel() for each in network.backbone.parameters())
    assert count / 1e6 == pytest.approx(millions, abs=0.01)


def test_the_help_names_every_backbone_and_task():
    options = {each.name: each for each in command.params}
    assert list(options["task"].type.choices) == list(TASKS)
    assert all(name in options["backbone"].help for name in BACKBONES)
