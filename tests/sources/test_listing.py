import os

import pytest

from monitor.common.errors import MonitorError
from monitor.datasets.labelled import list_labelled
from monitor.sources.files import list_images, walk_images
from monitor.sources.item import printable


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_images_are_listed_in_name_order_and_clutter_is_not(tmp_path):
    wanted = ["A.JPG", "b c.jpeg", os.fsdecode(b"caf\xe9.png"), "sub/é.webp"]
    clutter = ["Thumbs.db", ".DS_Store", "._x.jpg", "__MACOSX/a.jpg", "a.json", "a.jpg.part"]
    touch(tmp_path, *reversed(wanted), *clutter, ".hidden/a.png")
    os.mkfifo(tmp_path / "pipe.png")
    assert list(walk_images(str(tmp_path))) == wanted
    assert printable(wanted[2]) == "caf\\xe9.png"


def test_links_are_followed_and_loops_end(tmp_path):
    touch(tmp_path, "root/a.png", "elsewhere/b.png")
    (tmp_path / "root/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "root/loop").symlink_to(tmp_path / "root")
    (tmp_path / "root/self.png").symlink_to("self.png")
    touch(tmp_path, "root/monday/c.png")
    (tmp_path / "root/current").symlink_to("monday")
    assert list(walk_images(str(tmp_path / "root"))) == ["a.png", "linked/b.png", "monday/c.png"]


def test_paths_that_overlap_count_once(tmp_path):
    touch(tmp_path, "day/a.png", "b.png")
    assert len(list_images([tmp_path, tmp_path / "day", tmp_path / "day/../b.png"])) == 2


def test_classes_are_matched_by_name_not_position(tmp_path):
    touch(tmp_path, "10/a.png", "2/b.png", "CAFE\u0301/c.png", "__MACOSX/2/._b.png", "notes.txt")
    assert list_labelled(tmp_path, ["1", "2", "10", "café"]).labels == [2, 1, 3]


def test_clutter_in_a_labelled_folder_is_neither_image_nor_class(tmp_path):
    clutter = ("Thumbs.db", ".DS_Store", "._a.jpg", "a.json", "__MACOSX/a.jpg")
    touch(tmp_path, "cat/a.jpg", "dog/b.jpeg", *clutter, *(f"cat/{name}" for name in clutter))
    files = list_labelled(tmp_path)
    assert (files.classes, files.labels) == (["cat", "dog"], [0, 1])


def test_classes_may_differ_in_case_alone(tmp_path):
    touch(tmp_path, "A/1.png", "a/2.png", "B/3.png")
    assert list_labelled(tmp_path).classes == ["A", "B", "a"]
    assert list_labelled(tmp_path, ["a", "A", "b"]).labels == [1, 2, 0]


def test_folders_named_one_by_one_stay_apart(tmp_path):
    touch(tmp_path, "a/1.png", "b/1.png", "a/cam/1.png", "b/cam/1.png")
    assert len({item.folder for item in list_images([tmp_path / "a", tmp_path / "b"])}) == 4


@pytest.mark.parametrize(
    ("name", "complaint"), [("fox/a.png", "does not know: fox"), ("a.png", "in no class folder")]
)
def test_an_image_with_no_known_class_is_refused(tmp_path, name, complaint):
    touch(tmp_path, "cat/a.png", name)
    with pytest.raises(MonitorError, match=complaint):
        list_labelled(tmp_path, ["cat", "dog"])
