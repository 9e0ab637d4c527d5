"""The verdict on a new bundle, and `--mix`."""

import re

import numpy as np
import pytest

from monitor.common.errors import MonitorError
from monitor.datasets.class_mix import parse_mix, whole_mix
from monitor.reporting.verdict import Verdict

CLASSES, LABELS = ["good", "Scratch", "dent, deep"], [0] * 6 + [1] * 3 + [2]


@pytest.mark.parametrize(
    "text",
    [
        "good=0.9,Scratch=0.075,dent, deep=0.025",
        "GOOD=90%",
        "good = 90 %; scratch = 7,5 %",
        "good:.9 scratch:0.075,",
    ],
)
def test_a_mix_is_read_as_people_type_it(text):
    assert whole_mix(parse_mix(text), CLASSES, LABELS) == pytest.approx([0.9, 0.075, 0.025])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is not like"),
        ("good", "is not like"),
        ("good=-0.1", "is not like"),
        ("good=95", "percentages such as 5%"),
        ("bad=0.1", "names .*bad"),
        ("good=0.5,GOOD=0.2", "twice"),
        ("good=0.9,scratch=0.3", "add up to 120%"),
        ("good=0.5,scratch=0.1,dent, deep=0.1", "add up to 70%"),
    ],
)
def test_a_bad_mix_is_refused_with_its_cause(text, cause):
    with pytest.raises(MonitorError, match=cause):
        whole_mix(parse_mix(text), CLASSES, LABELS)


def test_train_prints_a_verdict_and_no_table_of_estimators(training, scorer):
    text, summary = training[1].stdout, scorer.bundle.calibration.summary
    assert f"Reference accuracy: {summary.reference_accuracy:.1%}" in text
    assert re.search(r'Always answering "\d" would score 10\.\d%', text)
    for name, (images, right) in enumerate(summary.classes.tested.T):
        assert re.search(rf"^{name} +{images} +{right / images:.1%} +\d+ points", text, re.M)
    assert re.search(r"Smallest drop in accuracy that is caught: 1\d points", text)
    assert "To do better, label more images" in text
    assert "contrastive" not in text


def test_the_verdict_warns_of_a_class_that_the_witness_cannot_see(scorer):
    summary, names = scorer.bundle.calibration.summary, list("abcdefghij")
    fused = summary.fused
    sight = np.where(np.arange(10) == 2, 0.05, 1)
    classes = summary.classes.model_copy(update={"sight": sight})
    opinions = fused.estimator.opinions.model_copy(update={"classes": classes})
    estimator = fused.estimator.model_copy(update={"opinions": opinions})
    poor = fused.model_copy(update={"estimator": estimator, "r": 0.2})
    mix = [0.91] + [0.01] * 9
    text = str(Verdict(summary.model_copy(update={"estimators": [poor], "mix": mix}), names))
    assert re.search(r"^c .* none", text, re.M)
    for words in (
        'recall of "c" could halve',
        'answering "a" would score 91.0%',
        "hardly followed",
    ):
        assert words in " ".join(text.split())
