"""The API's figures by class, and the images behind the confusion matrix."""

import time

import pytest

from monitor.web.findings import dropped, mix_explains
from storage import labels, retention, tables
from storage.database import Database
from storage.records import Label, LabelResult
from tests.helpers import window_result
from tests.web import by_class
from tests.web.by_class import DEFECT, GOOD, class_figures, missing_defects


def test_cells_open_their_images_and_lists_leave_classes_out(
    start_daemon, bundle, incoming, either_db
):
    with Database(either_db) as database, database.writing() as connection:
        old = by_class.add_inspection(connection, "old")
        retention.prune(connection, old, tables.images, time.time())
        stream = by_class.add_inspection(connection)
        labels.save(connection, [Label(2, 29, stream.id, "pass-29", GOOD, 0.3, DEFECT)])
        many = by_class.add_many_classes(connection)
        figures = by_class.label_figures(0.4)
        labels.save_result(connection, many.id, LabelResult(9, 1, 0, labelled_figures=figures))
        by_class.add_window(connection, "before", {GOOD: {"images": 5, "estimated_accuracy": 1}})
    daemon = start_daemon("--bundle", bundle, "--watch", incoming, "--db", either_db)

    def get(path, **query):
        return daemon.get(f"/api/v1/{path}", params=query)

    def cell(window, true, predicted, **more):
        page = get(f"windows/{window}/images", true=true, predicted=predicted, **more).json()
        return [each["key"] for each in page["images"]], page["total"], page["pruned"]

    assert cell(2, DEFECT, GOOD, limit=2) == (["pass-29", "pass-28"], 30, False)
    assert cell(2, DEFECT, GOOD, offset=28) == (["pass-1", "pass-0"], 30, False)
    assert cell(2, GOOD, GOOD, limit=2) == (["pass-0", "pass-1"], 31, False)
    assert cell(2, "", GOOD) == (["stranger"], 1, False)
    assert cell(2, "7", GOOD) == ([], 0, False)
    assert cell(1, DEFECT, GOOD) == (["pass-29", "pass-10"], 2, True)
    first, second = get("windows/2/images", true=DEFECT, predicted=GOOD, limit=2).json()["images"]
    assert (first["label"], first["other_probability"]) == (DEFECT, 29 / 40)
    assert first["thumbnail"].startswith("data:image/png")
    assert (second["label"], second["thumbnail"]) == (None, None)
    for name, value in (("true", "\0"), ("predicted", ""), ("offset", -1), ("limit", 0)):
        reply = get("windows/2/images", **{"true": GOOD, "predicted": GOOD, name: value})
        assert (reply.status_code, reply.json()["error"].split()[0]) == (400, name)
    assert get("windows/2/images").status_code == 400
    assert "no confusion matrix" in get("windows/4/images").json()["error"]

    listed = {each["stream"]: each for each in get("histories").json()["histories"]}
    assert listed["many"]["latest"]["weakest_class"]["name"] == "900"
    assert listed["before"]["latest"]["weakest_class"] is None
    assert len(str(listed["many"])) < 2500
    assert listed["many"]["labels"]["labelled_figures"].keys() == {"balanced_accuracy", "macro_f1"}
    assert len(get(f"histories/{many.id}/windows").content) < 1500
    assert len(get(f"histories/{many.id}/latest").json()["classes"]) == 1000
    assert get(f"histories/{many.id}/labels").json()["labelled_figures"] == figures
    for route in ("latest", "labels"):
        assert get(f"histories/{listed['default']['id']}/{route}").json() is None


def test_only_clear_drops_are_named_and_the_largest_fall_leads():
    classes = {
        "surest": class_figures(400, precision=0.8, precision_shortfall=9),
        "unclear": missing_defects(recall=0.1, recall_shortfall=2),
        "unseen": class_figures(0, recall=None, recall_shortfall=None),
        "largest": missing_defects(),
    }
    found = [(each["name"], each["figure"]) for each in dropped(window_result(classes=classes))]
    assert found == [("largest", "recall"), ("surest", "precision")]


@pytest.mark.parametrize(
    ("estimate", "changes", "explained"),
    [
        (0.85, {}, "all"),
        (0.6, {}, "part"),
        (0.95, {}, None),
        (0.6, {"reference_at_mix": 0.945}, None),
        (0.85, {"reference_at_mix": None}, None),
        (0.85, {"images_changed": True}, None),
        (0.85, {"out_of_range": True}, None),
    ],
)
def test_what_the_class_mix_explains(estimate, changes, explained):
    assert (
        mix_explains(window_result(estimate, **{"reference_at_mix": 0.86} | changes)) == explained
    )
