"""The estimators' maths, on made-up arrays."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import torch
from scipy.special import expit

from monitor.estimators.base import Prediction, Reference, Trial
from monitor.estimators.fused.adaptation import WitnessHead
from monitor.estimators.fused.logistic import Logistic, with_mean
from monitor.estimators.interval import Band
from monitor.estimators.line import huber_slope
from monitor.estimators.registry import ESTIMATORS
from monitor.estimators.softmax import fit_temperature
from monitor.inference.signals import Labelled, Signals
from monitor.inference.top1 import Evidence

CLASSES = 4


@pytest.fixture
def random():
    return np.random.default_rng(0)


def simulate(random, count, clarity=3.0, labels=None, witness=5.0):
    """A classifier whose logits are twice the true log-odds, and a witness that sees clusters."""
    labels = random.integers(CLASSES, size=count) if labels is None else labels

    def noisy(width, scale):
        return (scale * np.eye(CLASSES, width)[labels] + random.normal(size=(count, width))).astype(
            np.float32
        )

    logits = 2 * clarity * noisy(CLASSES, clarity)
    features = noisy(16, clarity)
    arrays = (logits, logits, features, features, features, features, noisy(32, witness))
    return Labelled(Signals(random.integers(2**62, size=count), *arrays), labels)


def evidence(images, top1=0.8):
    rows = np.arange(len(images))
    return Evidence(images.signals, rows < top1 * len(rows), rows, rows < 0)


def trial(images, families=("blur",), top1=0.8):
    return Trial(evidence(images, top1), images.labels, families)


@pytest.fixture
def reference(random):
    return Reference(simulate(random, 400), simulate(random, 3000))


def test_temperature_scaling_finds_the_true_temperature(reference):
    assert fit_temperature(reference.clean) == pytest.approx(2, rel=0.15)


@pytest.mark.parametrize("name", sorted(set(ESTIMATORS) - {"fused", "rotation"}))
def test_a_baseline_reads_clean_data_right_and_follows_a_drop(name, reference, random):
    def at(clarity, families=("blur",)):
        return trial(simulate(random, 500, clarity), families, top1=clarity / 4)

    trials = [at(3, ()) for _ in range(5)] + [at(clarity) for clarity in np.linspace(1, 3, 20)]
    prepared = ESTIMATORS[name].prepare(reference)
    estimator = prepared.fitted([prepared.describe(each.evidence) for each in trials], trials)
    clean, shifted = at(3), at(1.2)
    assert estimator(clean.evidence).accuracy == pytest.approx(clean.accuracy, abs=0.06)
    # ATC is fitted on clean data alone, and overreacts to logits that shrink.
    assert -0.45 < estimator(shifted.evidence).accuracy - shifted.accuracy < 0.12


def test_the_line_ignores_outliers_and_keeps_the_clean_point(reference, random):
    def at(top1, accuracy, families=("blur",)):
        images = simulate(random, 200)
        labels = np.where(np.arange(200) < 200 * accuracy, images.signals.predicted, -1)
        return trial(replace(images, labels=labels), families, top1)

    trials = (
        [at(0.8, 0.9, ())] + [at(x, x + 0.1) for x in np.linspace(0.2, 0.75, 12)] + [at(0.1, 0.9)]
    )
    prepared = ESTIMATORS["contrastive"].prepare(reference)
    line = prepared.fitted([prepared.describe(each.evidence) for each in trials], trials)
    assert line.slope == pytest.approx(1, abs=0.03)
    assert line(trials[0].evidence).accuracy == pytest.approx(0.9)
    assert not line(at(1, 1).evidence).in_range


def test_the_frechet_distance_equals_scipys(reference, random):
    window = simulate(random, 300, clarity=1)
    ours, theirs = reference.clean.signals.features, window.signals.features
    first, second = np.cov(ours.T), np.cov(theirs.T)
    spread = np.trace(first + second - 2 * scipy.linalg.sqrtm(first @ second).real)
    expected = np.sqrt(np.sum((ours.mean(0) - theirs.mean(0)) ** 2) + spread)
    assert ESTIMATORS["frechet"].prepare(reference).describe(evidence(window)) == pytest.approx(
        expected, rel=1e-3
    )


def test_transport_charges_for_predictions_that_collapse_onto_one_class(reference, random):
    collapsed = simulate(random, 1200, clarity=9, labels=np.zeros(1200, int))
    assert ESTIMATORS["cot"].prepare(reference)(evidence(collapsed)).accuracy == pytest.approx(
        1 / CLASSES, abs=0.02
    )


def witness_accuracies(head, features, labels):
    embedded = head.embed(features.astype(np.float32))
    readings = head.cosines(embedded), head.adapted(embedded, torch.ones(len(labels)))
    return [np.mean(each.argmax(1).numpy() == labels) for each in readings]


def test_adaptation_recovers_from_a_domain_that_drifts_towards_one_class(reference, random):
    window = simulate(random, 500)
    drifted = window.signals.witness + 5 * np.eye(32)[0] + 6 * np.eye(32)[20]
    plain, adapted = witness_accuracies(WitnessHead.fit(reference.bank), drifted, window.labels)
    assert plain < 0.75
    assert adapted > 0.95


def test_adaptation_does_not_split_a_window_of_one_class(reference, random):
    window = simulate(random, 500, labels=np.full(500, 2))
    assert (
        witness_accuracies(WitnessHead.fit(reference.bank), window.signals.witness, window.labels)[
            1
        ]
        > 0.99
    )


def test_fused_works_when_the_bank_lacks_a_class(reference, random):
    bank = reference.bank.take(np.flatnonzero(reference.bank.labels != 1))
    window = simulate(random, 2100)
    rows = ESTIMATORS["fused"].prepare(replace(reference, bank=bank)).describe(evidence(window))
    known = window.labels != 1
    assert np.mean(rows["verdict"][known] == window.labels[known]) > 0.95
    assert all(np.isfinite(rows[name]).all() for name in rows.dtype.names)


def test_a_shift_that_hurts_only_the_witness_is_no_drop(random):
    reference = Reference(simulate(random, 400, 2), simulate(random, 3000, 2))

    def at(share, families=("blur",)):
        return trial(simulate(random, 400, 2 * share, witness=5 * share), families)

    trials = [at(1, ()) for _ in range(5)] + [at(share) for share in np.linspace(0.1, 1, 20)]
    prepared = ESTIMATORS["fused"].prepare(reference)
    fused = prepared.fitted([prepared.describe(each.evidence) for each in trials], trials)
    window = trial(simulate(random, 1000, 2, witness=1))
    assert fused(window.evidence).accuracy == pytest.approx(window.accuracy, abs=0.025)


def test_disagreement_refutes_a_regression_that_believes_the_classifier(reference, random):
    fused = ESTIMATORS["fused"].prepare(reference)
    hopeful = Logistic(intercept=1.5)
    beliefs = {"classifier_right": hopeful, "unaided": hopeful, "no_class": Logistic(intercept=-9)}
    fused = fused.model_copy(update=beliefs | {"witness_right": Logistic(intercept=0.3)})
    images = simulate(random, 600)
    collapsed = replace(images.signals, logits=np.tile(np.float32([9, 0, 0, 0]), (600, 1)))
    window = trial(replace(images, signals=collapsed))
    assert fused(window.evidence).accuracy == pytest.approx(window.accuracy, abs=0.02)


def test_logistic_regression_recovers_its_coefficients(random):
    rows = np.rec.fromarrays([random.normal(5, 3, 20_000), np.ones(20_000)], names="x,constant")
    fitted = Logistic.fit(rows, ["x", "constant"], random.random(20_000) < expit(0.5 * rows.x - 2))
    assert (fitted.weights["x"], fitted.intercept) == pytest.approx((0.5, -2), abs=0.1)


@pytest.mark.parametrize("mean", [0, 0.3, 1])
def test_probabilities_are_moved_to_a_mean_in_their_order(mean):
    chances = with_mean(np.linspace(-8, 8, 50), mean)
    assert chances.mean() == pytest.approx(mean, abs=1e-6)
    assert (np.diff(chances) >= 0).all()


@pytest.mark.parametrize(("size", "doubt"), [(50, 0.1), (500, 0.1), (5000, 1)])
def test_the_interval_holds_nine_times_in_ten_at_any_size(reference, random, size, doubt):
    # Half are right, so that the estimates are no drop.
    clean = replace(reference.clean, labels=reference.clean.signals.predicted - np.arange(3000) % 2)

    def draw(size, doubt):
        truth = 0.5 + random.normal(0, 0.05 * doubt) + random.normal(0, (0.25 / size) ** 0.5)
        return Prediction(0.5, 0.25 / size, doubt=doubt), truth

    held_out = [draw(400, random.uniform(0.2, 1)) for _ in range(1000)]
    band = Band.fit(*zip(*held_out, strict=True), clean)
    fresh = [draw(size, doubt) for _ in range(2000)]
    held = [band.around(each).lower <= truth <= band.around(each).upper for each, truth in fresh]
    assert np.mean(held) == pytest.approx(0.9, abs=0.035)


def test_the_line_ignores_outliers_and_survives_degenerate_points(random):
    x = random.uniform(-0.5, 0, 200)
    y = 1.5 * x + random.normal(0, 0.01, 200)
    y[:10] = 0.5
    assert huber_slope(x, y) == pytest.approx(1.5, abs=0.02)
    assert huber_slope(x, 2 * x) == pytest.approx(2)
    assert huber_slope(x, 0 * x) == huber_slope(0 * x, y) == 0
