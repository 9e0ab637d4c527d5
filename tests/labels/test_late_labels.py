import math
import random

import numpy as np
import pytest

from monitor.common.errors import MonitorError
from monitor.labels.combining import combine, wilson
from monitor.labels.drawing import draw
from monitor.labels.importing import import_labels
from monitor.labels.matching import sample_id
from storage import bundles, history, retention, tables
from storage.records import BundleFacts, ImageResult
from tests.helpers import window_result

ALWAYS = (-math.inf, math.inf)


@pytest.mark.parametrize("estimator", ["good", "20 points high", "useless"])
def test_the_combined_figure_holds_whatever_the_estimator(estimator):
    chance = np.random.default_rng(0)
    true_chances = chance.beta(0.3, 0.3, 5000)
    right = chance.random(5000) < true_chances
    chances = {"good": true_chances, "20 points high": 0.4 + 0.6 * true_chances}.get(
        estimator, chance.random(5000)
    )
    samples = [chance.choice(5000, 50, replace=False) for _ in range(1000)]
    found = np.array([combine(right[at], chances[at], chances.mean(), 5000) for at in samples])
    alone = np.array([wilson(right[at].mean(), 50) for at in samples])
    assert found[:, 0].mean() == pytest.approx(right.mean(), abs=0.01)
    assert np.mean((found[:, 1] <= right.mean()) & (right.mean() <= found[:, 2])) >= 0.88
    narrowing = np.ptp(found, axis=1).mean() / np.ptp(alone, axis=1).mean()
    assert narrowing < (1.02 if estimator == "useless" else 0.85)


def test_rare_errors_that_the_estimator_knows_of_do_not_bias_the_combined_figure():
    right = np.arange(5000) >= 100
    chances, chance = np.where(right, 0.99, 0.05), np.random.default_rng(0)
    samples = [chance.choice(5000, 50, replace=False) for _ in range(2000)]
    found = [combine(right[at], chances[at], chances.mean(), 5000).value for at in samples]
    assert np.mean(found) == pytest.approx(0.98, abs=0.002)


@pytest.fixture
def db(either_db):
    """Every test here that uses a database runs on both kinds."""
    return either_db


@pytest.fixture
def store(database):
    def store(keys, name="dock", bundle=""):
        """A window in which everything was predicted to be a cat."""
        with database.writing() as connection:
            bundles.save(connection, BundleFacts("abc", ["cat", "Sea Lion"], {}))
            stream = history.ensure_stream(connection, "m", name, bundle)
            rows = [
                ImageResult(key, 1.0, "cat", 0.9, 0.5 + at % 2 / 4) for at, key in enumerate(keys)
            ]
            return history.add_window(connection, stream, window_result(images=len(rows)), rows)

    return store


@pytest.fixture
def label(database, tmp_path):
    def label(text):
        (tmp_path / "labels.csv").write_text(text)
        with database.reading() as connection:
            streams = history.list_streams(connection)
        return {
            each.id: result
            for each, result in import_labels(database, tmp_path / "labels.csv", streams)
        }

    return label


def test_only_a_whole_random_sample_moves_the_combined_figure(database, store, label):
    store([f"{at}.png" for at in range(100)])
    stream = store([f"{at}.png" for at in range(100, 200)])
    (result,) = label("".join(f"{at}.png,sea_lion\n" for at in range(0, 200, 10))).values()
    assert (result.labelled_accuracy, result.combined_accuracy) == (0, None)

    drawn = draw(database, stream, 40, ALWAYS, random.Random(0))
    assert {each.window_id for each in drawn} == {1, 2}
    waiting = [each for each in drawn if each.label is None]
    with database.writing() as connection:
        retention.prune(connection, stream, tables.images, math.inf)
    (result,) = label("".join(f"{sample_id(each)},CAT\n" for each in waiting[1:])).values()
    assert (result.awaited, result.combined_accuracy) == (1, None)
    (result,) = label(f"{waiting[0].key};none").values()
    assert (result.sampled, result.measured_accuracy) == (40, (len(waiting) - 1) / 40)
    assert result.lower < result.combined_accuracy < result.upper
    assert draw(database, stream, 40, ALWAYS, random.Random(0)) == []


def test_a_name_finds_its_image_in_each_history_by_the_end_of_its_path(store, label):
    live, other = store(["monday/a.png", "order-7", "12"]), store(["monday/a.png"], "gate")
    old = store(["/srv/dock/monday/a.png", "/srv/dock/friday/a.png"], bundle="abc")
    results = label("file,class\ndock\\monday\\a.png,cat\norder-7,sea lion\n12,cat\nnew.png,cat\n")
    assert {key: each.labelled for key, each in results.items()} == {live.id: 3, old.id: 1}
    assert label("/mnt/gate/monday/a.png,cat").keys() == {other.id}


def test_one_cameras_labels_never_go_to_another(store, label):
    first = store(["1.png", "2.png"], "cam1")
    store(["1.png"], "cam2")
    results = label("in/cam1/1.png,cat\nin/cam2/2.png,sea lion\n")
    assert {key: each.labelled for key, each in results.items()} == {first.id: 1}


def test_ids_that_were_not_scored_are_named_and_hide_no_header(store, label, caplog):
    store(["order-2"])
    (result,) = label("id,label,by\norder-1,cat,a\norder-2,cat,a\norder-3,cat,b\n").values()
    assert result.labelled == 1
    assert "2 images were not scored, or were pruned: order-1, order-3" in caplog.text


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a.png,cat\nlatest.png,cat", "line 2: latest.png names 2 scored images"),
        ("b.png,cat", "b.png is in dock, gate; pass --stream"),
        ("a.png,dgo", "no class 'dgo'"),
        ("a.png,cat\n./a.png,sea lion", "'sea lion' here, and 'cat' above"),
        ("z.png,cat", r"no label for an image that was scored \(z.png\)"),
        ("id,model,path,label\nw1i0,m,a.png,\n", "no label for an image"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused_whole(database, store, label, text, complaint):
    store(["a.png", "b.png", "latest.png", "latest.png"])
    store(["b.png"], "gate")
    with pytest.raises(MonitorError, match=complaint):
        label(text)
    with database.reading() as connection:
        assert connection.execute(tables.labels.select()).all() == []
