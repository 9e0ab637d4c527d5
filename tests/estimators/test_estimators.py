"""The estimators' maths, on made-up arrays."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg

from monitor.estimators.base import Prediction, Reference
from monitor.estimators.interval import Band
from monitor.estimators.line import huber_slope
from monitor.estimators.registry import ESTIMATORS
from monitor.estimators.softmax import fit_temperature
from tests.estimators.simulation import CLASSES, evidence, simulate, trial


@pytest.fixture
def random():
    return np.random.default_rng(0)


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
