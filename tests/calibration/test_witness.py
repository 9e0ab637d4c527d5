from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_sample_images

from monitor.calibration import witnesses
from monitor.common.errors import MonitorError
from monitor.datasets.decoded import Dataset
from monitor.imaging.ops import to_images
from monitor.models.pretrained import fetch_weights
from monitor.models.witness import ENCODER, Witness, WitnessSpec
from tests.helpers import unavailable

CPU = torch.device("cpu")


@pytest.fixture
def photos(monkeypatch):
    """Crops of two photos, to teach with and to hold out. A local witness gets one step."""
    for name in ("TRIAL_STEPS", "MIN_STEPS", "MAX_STEPS"):
        monkeypatch.setattr(witnesses, name, 1)
    random, scenes = np.random.default_rng(0), load_sample_images().images
    labels = np.arange(80) % 2
    crops = [
        Image.fromarray(scenes[label][top : top + 160, left : left + 160])
        .convert("L")
        .convert("RGB")
        .resize((48, 48))
        for label, (top, left) in zip(labels, random.integers(260, size=(80, 2)), strict=True)
    ]
    data = Dataset(labels, np.arange(80), np.stack(crops), np.arange(80))
    return data.subset(np.arange(16)), data.subset(np.arange(16, 80))


def test_photos_get_the_pretrained_encoder_which_reloads_from_its_weights_alone(photos):
    try:
        fetch_weights(f"timm/{ENCODER}", offline=False)
    except MonitorError as error:
        unavailable(str(error))
    witness = witnesses.build_witness(*photos, CPU, offline=False)
    assert witness.spec.kind == "pretrained"
    reloaded = Witness(witness.spec)
    reloaded.load_state_dict(witness.state_dict())
    images = to_images(photos[0].pixels(np.arange(3)), CPU)
    with torch.no_grad():
        torch.testing.assert_close(
            reloaded.ready_on(CPU)(images), witness(images), atol=0.02, rtol=0
        )


@pytest.mark.parametrize(("offline", "downloads"), [(True, 0), (False, 1)])
def test_with_no_network_the_witness_is_local(photos, monkeypatch, caplog, offline, downloads):
    attempts = []

    def no_network(repository, **_):
        attempts.append(repository)
        raise MonitorError("no route to host")

    monkeypatch.setattr(witnesses, "fetch_weights", no_network)
    assert witnesses.build_witness(*photos, CPU, offline=offline).spec.kind == "local"
    assert len(attempts) == caplog.text.count("trained locally") == downloads


def test_a_witness_that_never_finds_the_rare_class_scores_one_half():
    random = np.random.default_rng(0)
    labels = (np.arange(600) % 50 == 0).astype(int)
    blind = Dataset(labels, np.arange(600), np.zeros((600, 16, 16, 3), np.uint8), np.arange(600))
    seeing = replace(blind, store=random.integers(255, size=blind.store.shape, dtype=np.uint8))
    seeing.store[labels == 1, :8] = 0
    witness = Witness(WitnessSpec(kind="local", size=16)).eval()
    sample = witnesses._sample(seeing)
    assert (len(sample), sample.labels.sum()) == (witnesses.SAMPLE, 12)
    on_blind, on_seeing = witnesses._balanced_accuracies(witness, sample, [blind, seeing], CPU)
    assert on_blind == 0.5
    assert on_seeing > 0.9


def test_the_local_witness_is_taught_each_class_about_equally():
    labels = (np.arange(160) < 8).astype(int)
    data = Dataset(labels, np.arange(160), np.zeros((160, 16, 16, 3), np.uint8), np.arange(160))
    assert np.bincount(witnesses._evened(data).labels).tolist() == [152, 152]


def test_a_few_lucky_images_of_a_rare_class_do_not_choose_the_local_witness(photos, monkeypatch):
    encoder = object()
    monkeypatch.setattr(witnesses, "fetch_encoder", lambda size: encoder)

    def scores(witness, examples, tests, device):
        return [0.93 if witness is encoder else 0.97] * len(tests)

    monkeypatch.setattr(witnesses, "_balanced_accuracies", scores)
    teaching, held_out = photos
    rare = replace(held_out, labels=(np.arange(len(held_out)) < 4).astype(int))
    assert witnesses.build_witness(teaching, rare, CPU, offline=False) is encoder
    plenty = held_out.subset(np.arange(400) % len(held_out))
    assert witnesses.build_witness(teaching, plenty, CPU, offline=False) is not encoder
