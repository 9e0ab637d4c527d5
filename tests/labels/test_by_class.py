import math
import random

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from monitor.labels.by_class import Labelled, combined, measured
from monitor.labels.drawing import draw
from monitor.labels.matching import sample_id
from storage import bundles, history, labels, retention, tables
from storage.records import BundleFacts, ImageResult, Label, Population
from tests.helpers import json_lines, monitor, window_result
from tests.labels.populations import ESTIMATORS, NAMES, simulate

FIGURES = ("recall", "precision")


def shares(figures):
    """An array by class, then figure, of value, lower and upper."""
    rows = [
        [[each[name + end] for end in ("", "_lower", "_upper")] for name in FIGURES]
        for each in figures["classes"].values()
    ]
    return np.array(rows, float)


def counts(figures):
    return np.array([list(row.values()) for row in figures["confusion"].values()])


def pairs(*true_and_predicted):
    return [Label(1, 0, 1, "", predicted, 0.9, true) for true, predicted in true_and_predicted]


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
def test_measured_figures_are_scikit_learns():
    chance, names = random.Random(0), ["a", "b", "never predicted", "never true", "neither"]
    true = chance.choices(["a", "b", "never predicted", ""], k=200)
    predicted = [x if x == "a" else chance.choice(["a", "b", "b", "never true"]) for x in true]
    found = measured(Labelled.of(pairs(*zip(true, predicted, strict=True)), names))
    precision, recall, f1, support = metrics.precision_recall_fscore_support(
        true, predicted, labels=names, zero_division=np.nan
    )
    np.testing.assert_allclose(shares(found)[..., 0].T, [recall, precision], atol=1e-4)
    assert found["balanced_accuracy"] == pytest.approx(np.nanmean(recall))
    assert found["macro_f1"] == pytest.approx(np.nanmean(f1))
    matrix = metrics.confusion_matrix(true, predicted, labels=[*names, ""])
    assert counts(found).tolist() == matrix[:, :-1].tolist()
    interval = binomtest(matrix[1, 1], support[1]).proportion_ci(0.9, "wilson")
    assert shares(found)[1, 0, 1:] == pytest.approx(list(interval), abs=1e-4)
    assert shares(found)[-1, :, 1:].tolist() == [[0, 1], [0, 1]]


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("size", [50, 300])
def test_combined_figures_hold_and_are_no_vaguer_than_the_labels_alone(estimator, size):
    images, population = simulate(estimator, 5000)
    chance, truth = random.Random(0), measured(Labelled.of(images, NAMES))
    samples = [Labelled.of(chance.sample(images, size), NAMES) for _ in range(250)]
    results = [combined(each, population) for each in samples]
    value, lower, upper = np.moveaxis(np.array([shares(each) for each in results]), -1, 0)
    alone = np.array([shares(measured(each)) for each in samples])
    true = shares(truth)[..., 0]
    assert ((lower <= true) & (true <= upper)).mean(0).min() >= 0.83
    assert ((lower <= true) & (true <= upper)).mean() >= 0.88
    assert (abs(np.nanmean(value, 0) - true) < 0.005 + 0.25 * np.nanstd(value, 0)).all()
    narrowing = (upper - lower).mean(0) / (alone[..., 2] - alone[..., 1]).mean(0)
    assert narrowing.max() < 1.03
    if size == 300:
        assert narrowing.mean() < (0.8 if estimator == "right" else 1)
        matrices = np.array([counts(each) for each in results])
        np.testing.assert_allclose(matrices.mean(0), counts(truth), rtol=0.1, atol=5)
        np.testing.assert_allclose(matrices.sum(1), [counts(truth).sum(0)] * 250, atol=0.1)


def test_what_the_predicted_counts_settle_is_exact_and_what_nothing_settles_is_unknown():
    sample = Labelled.of(pairs(*[("good", "good")] * 18, *[("scratch", "good")] * 2), NAMES)
    population = Population(1000, 0, 1, 0.9, 0.9, 0, {"good": (990, 891), "crack": (10, 9)})
    found = combined(sample, population)
    _, scratch, crack = found["classes"].values()
    assert (scratch["recall"], scratch["recall_upper"], scratch["precision"]) == (0, 0, None)
    assert (crack["images"], crack["recall"], crack["precision"]) == (10, None, None)
    assert shares(found)[2, :, 1:].tolist() == [[0, 1], [0, 1]]
    assert found["confusion"]["scratch"] == {"good": 99, "scratch": 0}


@pytest.fixture
def db(either_db):
    return either_db


@pytest.fixture
def sample_file(database, tmp_path):
    def sample_file(images, names, size):
        """Stores the images as a window, draws a sample, and fills in its labels."""
        rows = [
            ImageResult(x.key, 1, x.predicted, 0.9, float(x.chance))._replace(
                other_class=x.other_class, other_probability=float(x.other_probability or 0)
            )
            for x in images
        ]
        with database.writing() as connection:
            bundles.save(connection, BundleFacts("abc", names, {}))
            stream = history.ensure_stream(connection, "m", "belt", "")
            stream = history.add_window(connection, stream, window_result(images=len(rows)), rows)
        drawn = draw(database, stream, size, (-math.inf, math.inf), random.Random(0))
        with database.writing() as connection:
            retention.prune(connection, stream, tables.images, math.inf)
        lines = (f"{sample_id(each)},{images[each.position].label or 'none'}\n" for each in drawn)
        (tmp_path / "labels.csv").write_text("".join(lines))
        return tmp_path / "labels.csv", [images[each.position] for each in drawn]

    return sample_file


def test_a_sample_keeps_all_that_combining_needs_after_its_images_are_pruned(sample_file, db):
    images, population = simulate("right", 1000)
    file, drawn = sample_file(images, NAMES, 200)
    (result,) = json_lines("label", "--db", db, "--json", file)
    expected = combined(Labelled.of(drawn, NAMES), population)
    np.testing.assert_allclose(shares(result["combined_figures"]), shares(expected), atol=2e-4)
    np.testing.assert_allclose(counts(result["combined_figures"]), counts(expected), atol=0.02)
    assert result["labelled_figures"] == measured(Labelled.of(drawn, NAMES))


def test_a_sample_drawn_before_totals_were_kept_gives_its_labels_figures(sample_file, database, db):
    file, _ = sample_file(simulate("confidently wrong", 1000)[0], NAMES, 100)
    with database.writing() as connection:
        old = connection.execute(tables.samples.select()).one().population
        del old["predicted"], old["mistakes"]
        connection.execute(tables.samples.update().values(population=old))
    monitor("label", "--db", db, file)
    with database.reading() as connection:
        (result,) = labels.results(connection).values()
    alone, joined = result.measured_figures, result.combined_figures
    np.testing.assert_array_equal(shares(joined)[..., 0], shares(alone)[..., 0])
    np.testing.assert_allclose(counts(joined), 10 * counts(alone))


def test_of_many_classes_those_with_errors_are_printed(sample_file, db):
    names = [f"part-{at:03}" for at in range(1000)]
    images = pairs(
        *zip(names[:40], names[:40], strict=True), *[("part-999", "part-500")] * 3, ("", "part-600")
    )
    file, _ = sample_file(images, names, 100)
    printed = monitor("label", "--db", db, file).stdout
    rows = [line.split()[0] for line in printed.splitlines() if line.startswith("part-")]
    assert rows[:4] == ["part-999", "part-500", "part-600", "part-000"]
    assert "980 more classes" in printed
    assert "only 41 of 1000 classes have labels" in printed
    assert "(no class)" in printed
    (result,) = json_lines("label", "--db", db, "--json", file)
    assert list(result["combined_figures"]["classes"]) == names


def test_the_matrix_of_many_classes_keeps_its_mistakes():
    names = [f"part-{at}" for at in range(1000)]
    images = pairs(*[*zip(names, names, strict=True)] * 2, ("part-7", "part-8"))
    assert measured(Labelled.of(images, names))["confusion"]["part-7"]["part-8"] == 1
