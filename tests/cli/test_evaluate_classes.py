"""The truths that `evaluate` compares the figures by class with, against scikit-learn's."""

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

from monitor.evaluation.by_class import compare_classes
from monitor.inference.signals import Labelled
from monitor.sources.files import list_images
from monitor.windows.window import Window
from storage.records import why_unknown
from tests.helpers import production_digits, write_digits

SIZE, BLANK = 200, 2
"""Each digit has about 20 images in a window, so it is pooled. The third window is blank."""


@pytest.fixture(scope="module")
def windows(scorer, tmp_path_factory):
    paths = write_digits(tmp_path_factory.mktemp("digits"), 4 * SIZE, severity=0.6)
    for level, path in enumerate(paths[BLANK * SIZE :][:SIZE]):
        Image.new("L", (20, 20), level).save(path)
    measured = list(scorer.measure(list_images([paths[0].parent])))
    parts = [Window(scored=measured[at : at + SIZE]) for at in range(0, len(paths), SIZE)]
    labels = np.resize([int(each.label) for each in production_digits()], (len(parts), SIZE))
    return [
        (scored.result, Labelled(part.signals(), own))
        for scored, part, own in zip(scorer.score_in_turn(parts), parts, labels, strict=True)
    ]


def test_one_window(scorer, windows):
    record, (result, images) = compare_classes(scorer.facts.classes, windows[:1]), windows[0]
    pair = (images.labels, images.signals.predicted)
    assert not images.correct.all()
    true, estimate = metrics.balanced_accuracy_score(*pair), result.balanced_accuracy
    assert record["balanced_accuracy"] == pytest.approx(
        {"true": true, "estimate": estimate, "mae": abs(estimate - true)}
    )
    assert record["macro_f1"]["true"] == pytest.approx(metrics.f1_score(*pair, average="macro"))
    matrix = [list(row.values()) for row in record["confusion"]["true"].values()]
    assert matrix == metrics.confusion_matrix(*pair).tolist()
    assert record["confusion"]["estimate"] == result.confusion


@pytest.mark.parametrize("figure", ["recall", "precision"])
def test_a_pooled_class_is_compared_over_its_own_windows(scorer, windows, figure):
    assert [bool(why_unknown(result)) for result, _ in windows] == [False, False, True, False]
    assert {each["windows"] for each in windows[-1][0].classes.values()} == {2, 3}
    record = compare_classes(scorer.facts.classes, windows)
    for label, name in enumerate(scorer.facts.classes):
        rows = []
        for (result, _), pool in zip(windows, ([0], [1, 0], [2], [3, 1, 0]), strict=True):
            own = result.classes[name]
            images = Labelled.join([windows[at][1] for at in pool[: own["windows"]]])
            score = getattr(metrics, f"{figure}_score")
            true = score(
                images.labels == label, images.signals.predicted == label, zero_division=np.nan
            )
            if own[figure] is not None and not np.isnan(true):
                held = own[f"{figure}_lower"] <= true <= own[f"{figure}_upper"]
                rows.append((true, own[figure], abs(own[figure] - true), held))
        found = [
            record["classes"][name][figure][x] for x in ("true", "estimate", "mae", "coverage")
        ]
        assert found == pytest.approx(np.mean(rows, 0))
