"""Alert settings against a model's classes and estimator."""

import re

import pytest

from monitor.common.errors import MonitorError
from monitor.config.alert_rules import policy_for
from monitor.config.settings import ModelSettings
from monitor.windows.judged_classes import with_judged_classes, without_class_rules

FEW, MANY = ["Good", "Deep_Dent"], [f"part {at}" for at in range(21)]


def model(estimator=None, **alerts):
    return ModelSettings(bundle="b", estimator=estimator, streams={"s": {"alerts": alerts}})


def rules(settings, classes):
    stream = with_judged_classes("m", settings, classes).streams["s"]
    return {rule.name: rule for rule in policy_for(stream).rules}


@pytest.mark.parametrize("names", [["deep dent", "Deep_Dent"], "deep dent", '["deep-dent"]', [1]])
def test_names_match_as_labels_do(names):
    assert rules(model(classes=names), FEW)["recall_drop"].classes == ("Deep_Dent",)


def test_limits_by_class_work_with_any_estimator_and_any_number_of_classes():
    limits = {"PART 3": "15%", "part_4": ["2%", 0.15], "part 5": [0.8, "100%"]}
    found = rules(model("contrastive", class_share=limits), MANY)["class_share"].limits
    assert found == {"part 3": (0, 0.15), "part 4": (0.02, 0.15), "part 5": (0.8, 1)}


@pytest.mark.parametrize(
    ("settings", "classes", "reason"),
    [(model(), MANY, "over 20 classes"), (model("contrastive"), FEW, "no figures by class")],
)
def test_a_default_rule_that_cannot_work_is_off_with_a_reason(settings, classes, reason):
    assert not {"recall_drop", "precision_drop"} & rules(settings, classes).keys()
    assert reason in without_class_rules(settings, len(classes))


def test_named_classes_turn_the_rules_on_for_a_large_model():
    assert rules(model(classes=["part 3"]), MANY)["precision_drop"].classes == ("part 3",)


@pytest.mark.parametrize(
    ("settings", "classes", "complaint"),
    [
        (
            model(classes=["dent"]),
            FEW,
            'classes: "dent" matches no single class of the model; the nearest are "Deep_Dent"',
        ),
        (model(class_share={"bad": 0.1}), FEW, 'class_share: "bad" matches no single class'),
        (model(class_share={"good": 0.1, "Good": 0.2}), FEW, "class_share names a class twice"),
        (model(recall_drop=0.2), MANY, "recall_drop cannot work"),
        (model("atc", precision_drop=0.2), FEW, "precision_drop cannot work"),
        (model("atc", class_share=0.1), FEW, "class_share cannot be one value, since the atc"),
        (model(class_share=0.1), MANY, "class_share cannot be one value, since the model has"),
    ],
)
def test_what_was_asked_for_and_cannot_work_is_refused(settings, classes, complaint):
    with pytest.raises(MonitorError, match=re.escape(f"m/s: alerts.{complaint}")):
        rules(settings, classes)
