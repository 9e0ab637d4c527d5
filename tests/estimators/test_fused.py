"""The default estimator, with its shipped mixer, on made-up arrays."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from monitor.estimators.base import Prediction, Reference
from monitor.estimators.fused.class_means import ClassMeans
from monitor.estimators.fused.estimator import Fused
from monitor.estimators.fused.mixer import SHIPPED, Mixer
from monitor.estimators.fused.opinions import LISTED_CLASSES
from monitor.estimators.interval import Band, Z
from monitor.inference.signals import Labelled, Signals
from tests.estimators.simulation import CLASSES, evidence, simulate


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def reference(random):
    bank, clean = (simulate(random, 800, clarity=2, witness=3) for _ in range(2))
    return Reference(bank, clean, classifier_saw_bank=False, witness_saw_bank=False, top1=0.8)


@pytest.fixture
def estimate(reference):
    fused, band = Fused.prepare(reference), Band.as_predicted(reference.accuracy)
    return lambda images: band.around(fused(evidence(images)))


def with_signals(images, **changes):
    changes = {name: each.astype(np.float32) for name, each in changes.items()}
    return replace(images, signals=replace(images.signals, **changes))


def test_the_reference_uses_every_label_that_the_classifier_has_not_seen(reference):
    bank = replace(reference.bank, labels=reference.bank.signals.predicted)
    clean = float(reference.clean.correct.mean())
    attached = replace(reference, bank=bank)
    trained = replace(attached, classifier_saw_bank=True)
    assert (len(trained.known), trained.accuracy) == (800, pytest.approx(clean))
    assert (len(attached.known), attached.accuracy) == (
        1600,
        pytest.approx((clean + 1) / 2, abs=0.005),
    )


@pytest.mark.parametrize("mix", [[0.25] * 4, [0.7, 0.1, 0.1, 0.1], [0, 0, 0, 1]])
def test_unshifted_images_read_right_and_unchanged_in_any_class_mix(estimate, random, mix):
    windows = [simulate(random, 500, 2, random.choice(4, 500, p=mix), 3) for _ in range(8)]
    estimates = list(map(estimate, windows))
    truth = np.mean([window.correct.mean() for window in windows])
    assert np.mean([each.accuracy for each in estimates]) == pytest.approx(truth, abs=0.02)
    assert not any(each.changed for each in estimates)
    labelled = 1 / sum(share**2 / 400 for share in mix)
    noise = Z * (truth * (1 - truth) * (1 / 500 + 1 / labelled)) ** 0.5
    assert np.median([(each.upper - each.lower) / 2 for each in estimates]) < 1.5 * noise


def test_the_posterior_judges_anyones_answers(estimate, random):
    window = simulate(random, 2100, 2, witness=3)
    posterior = estimate(window).posterior
    assert posterior.probabilities.sum(1) + posterior.no_class == pytest.approx(1, abs=1e-4)
    others = np.where(random.random(2100) < 0.5, window.labels, random.integers(4, size=2100))
    for answers in (window.signals.predicted, (window.signals.predicted + 1) % 4):
        truth = np.mean(answers == window.labels)
        assert posterior.of(answers).mean() == pytest.approx(truth, abs=0.02)
    assert posterior.of(others).mean() == pytest.approx(np.mean(others == window.labels), abs=0.04)


def test_a_classifier_that_collapses_with_confidence_is_not_believed(estimate, random):
    images = simulate(random, 600, 2, witness=3)
    features = images.signals.features + 8 * np.eye(16)[0]
    window = with_signals(images, logits=np.tile([30, 0, 0, 0], (600, 1)), features=features)
    found = estimate(window)
    assert found.changed
    assert found.lower <= window.correct.mean() <= found.upper
    assert found.accuracy < 0.6


def test_a_shift_that_hurts_only_the_witness_widens_the_interval(estimate, random):
    healthy = simulate(random, 500, 2, witness=3)
    noise = random.normal(size=(500, 32)) + 3 * np.eye(32)[20]
    before, after = estimate(healthy), estimate(with_signals(healthy, witness=noise))
    assert after.changed
    assert after.upper - after.lower > 2 * (before.upper - before.lower)


def test_it_works_when_no_labelled_image_has_a_class(reference, random):
    bank, clean = (x.take(np.flatnonzero(x.labels != 1)) for x in (reference.bank, reference.clean))
    fused = Fused.prepare(replace(reference, bank=bank, clean=clean))
    window = simulate(random, 600, 2, random.choice([0, 2, 3], 600), 3)
    assert fused(evidence(window)).accuracy == pytest.approx(window.correct.mean(), abs=0.04)
    assert np.isfinite(fused(evidence(simulate(random, 600))).posterior.probabilities).all()


def test_with_many_classes_only_the_likeliest_are_listed(random):
    def many(count):
        labels = random.integers(60, size=count)
        rows = (4 * np.eye(60)[labels] + random.normal(size=(3, count, 60))).astype(np.float32)
        arrays = (4 * rows[0], rows[0], *[rows[0]] * 4, rows[1])
        return Labelled(Signals(random.integers(2**62, size=count), *arrays), labels)

    window = many(500)
    prediction = Fused.prepare(Reference(many(600), many(600), top1=0.8))(evidence(window))
    assert prediction.posterior.classes.shape == (500, LISTED_CLASSES)
    assert prediction.accuracy == pytest.approx(window.correct.mean(), abs=0.03)


def accuracies(reference, features, labels):
    means = ClassMeans.fit(reference.bank.signals.witness, reference.bank.labels)
    embedded, weights = means.embed(features.astype(np.float32)), torch.ones(len(labels))
    readings = (
        means.scores(embedded),
        means.adapted(means.without_drift(embedded, weights), weights),
    )
    return [np.mean(each.argmax(1).numpy() == labels) for each in readings]


def test_adaptation_recovers_from_a_domain_that_drifts_towards_one_class(reference, random):
    window = simulate(random, 500)
    drifted = window.signals.witness + 5 * np.eye(32)[0] + 6 * np.eye(32)[20]
    plain, adapted = accuracies(reference, drifted, window.labels)
    assert plain < 0.75
    assert adapted > 0.95


def test_adaptation_does_not_split_a_window_of_one_class(reference, random):
    window = simulate(random, 500, labels=np.full(500, CLASSES - 2))
    assert accuracies(reference, window.signals.witness, window.labels)[1] > 0.99


def test_an_out_of_range_window_keeps_its_estimate_and_rules_nothing_out():
    found = Band.as_predicted(0.9).around(Prediction(0.8, 1e-4, in_range=False, doubt=0.01))
    assert (found.accuracy, found.lower, found.upper, found.out_of_range) == (0.8, 0, 1, True)


def test_the_shipped_mixer_is_small_and_uses_every_input(reference, random):
    inputs = Fused.prepare(reference).opinions(evidence(simulate(random, 100)))
    for kind, names in Mixer.shipped().names:
        assert names == list(getattr(inputs, kind))
    assert len(SHIPPED.read_bytes()) < 16_000
