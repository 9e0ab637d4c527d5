"""A stream's figures by class, from made-up signals of an inspection line with rare defects."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, precision_score, recall_score

from monitor.calibration import smallest_drops
from monitor.estimators.base import Reference
from monitor.estimators.classes.baseline import Baseline
from monitor.estimators.classes.counts import confusion_of
from monitor.estimators.classes.reference import ClassReference
from monitor.estimators.fused.estimator import Fused
from monitor.estimators.interval import Band
from monitor.estimators.posterior import Posterior
from monitor.inference.signals import Labelled, Signals
from monitor.windows.stream_memory import StreamMemory
from storage import baselines, history
from storage.records import expected_accuracy
from tests.estimators.simulation import evidence
from tests.helpers import window_result

NAMES = ["good", "defective"]


class Line:
    """The model finds 69% of defects. To the witness, they are `witness` deviations from good."""

    def __init__(self, defects=0.23, labels=600, witness=4.0, mix=None):
        self.random, self._witness, self._windows = np.random.default_rng(0), witness, 0
        bank, clean = (self.images(defects, count=labels // 2) for _ in range(2))
        reference = Reference(bank, clean, False, False, 0.8, mix)
        self._fused = Fused.prepare(reference)
        self.memory = StreamMemory(Baseline.of(self._fused.opinions.classes, mix))

    def images(self, defects, faintness=0.0, count=500):
        labels = self.random.permutation(np.arange(count) < round(defects * count)).astype(int)
        score = (2.5 - faintness) * labels + self.random.normal(size=count) - 2
        logits = np.stack([0 * score, 2.5 * score], 1).astype(np.float32)
        own, seen = (self.random.normal(size=(2, count, 16)) + 3).astype(np.float32)
        seen[:, :2] += self._witness / 2**0.5 * np.outer(labels, [1, -1])
        hashes = self.random.integers(2**62, size=count)
        return Labelled(Signals(hashes, logits, logits, own, own, own, own, seen), labels)

    def score(self, images, **changes):
        estimate = Band.as_predicted(0).around(self._fused(evidence(images)))
        self._windows += 1
        result = window_result(
            images=len(images),
            effective_images=len(images),
            estimated_accuracy=estimate.accuracy,
            lower=estimate.lower,
            upper=estimate.upper,
            own_error=estimate.own_error,
            images_changed=estimate.changed,
            reference_accuracy=self.memory.baseline.accuracy,
            first_image_at=100.0 * self._windows,
        )
        confusion = confusion_of(estimate.posterior, images.signals.predicted, 2)
        result, self.memory = self.memory.with_classes(replace(result, **changes), confusion, NAMES)
        return result

    def run(self, windows, *arguments):
        return [self.score(self.images(*arguments)) for _ in range(windows)]


def test_a_posterior_that_knows_the_labels_gives_the_true_confusion_matrix():
    labels, answers = np.random.default_rng(0).integers(7, size=(2, 300))
    classes = np.stack([labels, (labels + 1) % 7], 1)
    sure = Posterior(classes, np.tile(np.float32([1, 0]), (300, 1)), np.zeros(300, np.float32))
    found = confusion_of(sure, answers, 7).toarray()
    assert found[:-1] == pytest.approx(confusion_matrix(labels, answers), abs=1e-4)
    vague = replace(sure, probabilities=sure.probabilities / 2, no_class=sure.no_class + 0.1)
    assert confusion_of(vague, answers, 7).sum(0) == pytest.approx(np.bincount(answers))


def test_recall_and_precision_are_close_to_the_truth_and_inside_their_intervals():
    line = Line()
    images = line.images(0.2)
    found = line.score(images).classes["defective"]
    for name, score in {"recall": recall_score, "precision": precision_score}.items():
        truth = score(images.labels, images.signals.predicted)
        assert found[name] == pytest.approx(truth, abs=0.05)
        assert found[f"{name}_lower"] < truth < found[f"{name}_upper"]


def test_a_rare_class_is_pooled_over_as_many_windows_as_it_needs():
    last = Line().run(6, 0.024)[-1].classes
    assert (last["good"]["windows"], last["good"]["first_image_at"]) == (1, 600)
    assert last["defective"]["windows"] in (3, 4)
    assert last["defective"]["first_image_at"] == 700 - 100 * last["defective"]["windows"]


@pytest.mark.parametrize("odd", [{"late": True}, {"out_of_range": True}, {"images_changed": True}])
def test_a_late_unknown_or_changed_window_is_not_pooled_with_the_others(odd):
    line = Line()
    line.run(2, 0.02)
    assert line.score(line.images(0.02), **odd).classes["defective"]["windows"] == 1


def test_the_reference_follows_the_lines_mix_and_then_stays():
    line = Line()
    results = line.run(6, 0.05) + line.run(3, 0.2)
    references = [each.reference_accuracy for each in results]
    assert references[0] == pytest.approx(0.77 * 0.977 + 0.23 * 0.69, abs=0.025)
    assert references[1] == pytest.approx(0.95 * 0.977 + 0.05 * 0.69, abs=0.015)
    assert references[4] == references[-1]
    # More defects are a harder mix, which is no drop.
    estimate = np.mean([each.estimated_accuracy for each in results[-3:]])
    assert estimate < references[-1] - 0.03
    assert estimate == pytest.approx(np.mean(list(map(expected_accuracy, results[-3:]))), abs=0.02)


def test_a_given_mix_is_the_reference_from_the_first_window():
    line = Line(mix=np.array([0.95, 0.05]))
    (only,) = {each.reference_accuracy for each in line.run(3, 0.2)}
    assert only == pytest.approx(0.95 * 0.977 + 0.05 * 0.69, abs=0.015)


def test_missed_defects_stand_out_while_accuracy_hardly_moves_and_are_not_learnt():
    line = Line(mix=np.array([0.95, 0.05]))
    healthy = line.run(3, 0.05)
    learnt = line.memory.baseline
    assert smallest_drops.recall_drops(learnt)[1] < 0.5
    bad = line.run(3, 0.05, 1.6)
    assert max(each.classes["defective"]["recall_shortfall"] for each in healthy) < 2.5
    assert max(each.classes["defective"]["recall_shortfall"] for each in bad) > 3.5
    assert bad[-1].classes["defective"]["recall"] < 0.35
    assert bad[-1].estimated_accuracy > healthy[-1].estimated_accuracy - 0.04
    assert line.memory.baseline.rates.diagonal()[1] > learnt.rates.diagonal()[1] - 0.1


def test_a_blind_witness_promises_no_drop_in_recall():
    blind = Line(witness=0, mix=np.array([0.95, 0.05]))
    assert np.isnan(smallest_drops.recall_drops(blind.memory.baseline)[1])


def test_eight_labelled_defects_give_sound_chances_and_a_wide_interval():
    few, many = Line(0.05, labels=160), Line(0.3, labels=600)
    images = few.images(0.08)
    results = [each.score(images).classes["defective"] for each in (few, many)]
    widths = [each["recall_upper"] - each["recall_lower"] for each in results]
    assert widths[0] > max(0.4, 1.5 * widths[1])
    chances = few._fused(evidence(images)).posterior.of(images.signals.predicted)
    caught, missed = ((images.labels == 1) & (images.correct == each) for each in (True, False))
    assert chances[caught].mean() > 0.75 > chances[missed].mean()


def test_a_restart_resumes_with_the_same_memory(database):
    line = Line()
    fresh = line.memory
    results = line.run(3, 0.03)
    with database.writing() as connection:
        stream = history.ensure_stream(connection, "m", "s")
        for result in results:
            history.add_window(connection, stream, result, [])
        baselines.save(connection, stream, results[0].bundle, line.memory.baseline.learnt)
        resumed = fresh.resumed(connection, stream, results[0].bundle, results[0].estimator)
        swapped = fresh.resumed(connection, stream, "another", results[0].estimator)
    images = line.images(0.03)
    unbroken = line.score(images, first_image_at=1000.0)
    line.memory = resumed
    assert line.score(images, first_image_at=1000.0).classes == unbroken.classes
    assert (swapped.recent, swapped.baseline.accuracy) == ((), fresh.baseline.accuracy)


@pytest.mark.parametrize("accuracy", [0.9, 1.0])
def test_a_bundle_that_recorded_no_classes_finds_no_drop_and_learns_them(accuracy):
    line = Line()
    unknown = ClassReference.unknown(np.float32([0.77, 0.23]), accuracy)
    line.memory = StreamMemory(Baseline.of(unknown, None))
    results = [line.score(line.images(0.23), reference_accuracy=0.9) for _ in range(5)]
    figures = [each for result in results for each in result.classes.values()]
    assert max(max(x["recall_shortfall"], x["precision_shortfall"]) for x in figures) < 2.5
    assert results[-1].classes["defective"]["reference_recall"] == pytest.approx(0.69, abs=0.08)
