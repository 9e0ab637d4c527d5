import numpy as np
import pytest

from monitor.attaching.classes import name_outputs
from monitor.common.errors import MonitorError
from monitor.datasets.class_names import match_names, read_class_names
from monitor.datasets.labelled import LabelledFiles, list_labelled

CLEAN = "path,label\nimg/a 1.jpg,café\nimg/b.png,dog\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "img").mkdir()
    for name in ("a 1.jpg", "b.png", "c.png"):
        (tmp_path / "img" / name).touch()

    def read(text, encoding="utf-8"):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        files = list_labelled(tmp_path / "labels.csv")
        files.check_spelling()
        names = [item.path.removeprefix(f"{tmp_path}/img/") for item in files.items]
        return dict(zip(names, (files.classes[label] for label in files.labels), strict=True))

    return read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((CLEAN, encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *((CLEAN.replace(",", separator), "utf-8") for separator in (";", "\t", "|", ", ")),
        *((CLEAN.replace("\n", end), "utf-8") for end in ("\r\n", "\r", "\n\n", ",,\n,,,\n")),
        (CLEAN.replace("/", "\\"), "utf-8"),
        (CLEAN + "img/a 1.jpg,cafe\u0301\n", "utf-8"),
        (CLEAN.removeprefix("path,label\n"), "utf-8"),
        (f"Validation set, March\n\n{CLEAN}{CLEAN}img/c.png,\nTotal,2\n", "utf-8"),
        (',Class Name,note,File\n0,café,"x, y",img/a 1.jpg\n1,dog,,./img/b.png\n', "utf-8"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text, encoding):
    assert read(text, encoding) == {"a 1.jpg": "café", "b.png": "dog"}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (CLEAN + "img/gone.png,dog\n", r"line 4: no such file.*gone\.png"),
        (CLEAN + "img/b.png,cat\n", "line 4.*'cat' here, and 'dog' above"),
        (CLEAN + "img/c.txt,cat\n", "line 4.*not the name of an image"),
        (CLEAN + "img/c.png,Dog\n", "'Dog' and 'dog'"),
        (CLEAN + "img/c.png,dog.\n", r"'dog' and 'dog\.'"),
        (CLEAN + "img/c.png,\uff44\uff4f\uff47\n", "spell them alike"),
        ("img/b.png,dog,0.9\n", "head one of them `label`"),
        ("path,label\n", "no row with an image"),
    ],
)
def test_a_table_that_is_wrong_or_ambiguous_says_why(read, text, complaint):
    with pytest.raises(MonitorError, match=complaint):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffdog\r\nsea lion\r\n\r\n",
        "dog, sea lion",
        "0 dog\n1 sea lion\n",
        '["dog", "sea lion"]',
        '{"1": "sea lion", "0": "dog"}',
        '{"sea lion": 1, "dog": 0}',
    ],
)
def test_class_names_are_read_in_the_models_order(text, tmp_path):
    (tmp_path / "classes").write_text(text)
    assert read_class_names(tmp_path / "classes") == ["dog", "sea lion"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Tench", "carassius_auratus", "fish"], {"Tench": 0, "carassius_auratus": 1}),
        (["n01443537"], {"n01443537": 1}),
        (["n01484850"], {}),
        (["0", "2"], {"0": 0, "2": 2}),
    ],
)
def test_a_label_may_be_a_synonym_a_wordnet_id_or_a_number(names, expected):
    classes = ["tench, fish", "goldfish, Carassius auratus, fish", "dog"]
    assert match_names(names, classes) == expected


@pytest.mark.parametrize("order", [sorted, lambda names: sorted(names, key=int)])
def test_numbered_folders_take_the_order_that_the_model_was_trained_in(order, tmp_path):
    names = sorted(map(str, range(11)))
    files = LabelledFiles(tmp_path, [], list(range(11)), names)
    predicted = np.array([order(names).index(name) for name in names])
    assert name_outputs(files, 11, None, (), (np.arange(11), predicted)) == order(names)


def test_unnamed_outputs_with_fewer_folders_need_a_list_of_classes(tmp_path):
    files = LabelledFiles(tmp_path, [], [0, 1], ["cat", "dog"])
    with pytest.raises(MonitorError, match="--classes FILE"):
        name_outputs(files, 3, None, ["x"] * 1000, (np.arange(2), np.arange(2)))
