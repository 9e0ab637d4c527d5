"""Which images of a window keep a thumbnail."""

from collections import Counter
from dataclasses import replace

import pytest

from monitor.config.settings import WindowSettings
from monitor.sources.files import list_images
from monitor.windows.likely_wrong import likely_wrong
from monitor.windows.windower import split_into_windows
from tests.helpers import write_digits


@pytest.fixture(scope="module")
def kept(scorer, tmp_path_factory):
    """Gives 60 images the stated answers and chances, and returns the 12 thumbnails."""
    folder = tmp_path_factory.mktemp("digits")
    write_digits(folder, 60)
    (window,) = split_into_windows(scorer.measure(list_images([folder])), WindowSettings(size=60))
    scored = scorer.score(window)

    def kept(answers):
        rows = [
            row._replace(
                predicted=predicted,
                probability_correct=1 - wrong,
                other_class=other,
                other_probability=wrong if other else None,
            )
            for row, (predicted, other, wrong) in zip(scored.images, answers, strict=True)
        ]
        return likely_wrong(window, replace(scored, images=rows), 12)

    return kept


def test_false_rejects_leave_pictures_for_missed_defects_and_none_for_unlikely_cells(kept):
    rejects, missed = [("defect", "good", 0.95)] * 40, [("good", "defect", 0.6)] * 3
    passed = [("good", "defect", 0.01)] * 10 + [("good", "dent", 0.02)] * 7
    thumbnails = kept(rejects + passed + missed)
    found = Counter((x.predicted, x.other_class, x.other_probability) for x in thumbnails)
    assert found == {rejects[0]: 10, missed[0]: 2}


def test_with_more_confusions_than_pictures_the_largest_have_one(kept):
    strays = [(f"class {at}", "other", 0.99) for at in range(50)]
    thumbnails = kept(strays + [("cat", "dog", 0.7)] * 10)
    assert [each.predicted for each in thumbnails].count("cat") == 1


def test_with_no_other_class_the_least_sure_are_kept(kept):
    thumbnails = kept([("good", None, at / 60) for at in range(60)])
    assert {each.position for each in thumbnails} == set(range(48, 60))
