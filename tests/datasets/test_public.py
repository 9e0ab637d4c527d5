"""Public data sets, read from small files in their real formats."""

import bz2
import hashlib
import json
import pickle
import struct
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from PIL import Image
from torchvision import datasets

from monitor.common.errors import MonitorError
from monitor.datasets.labelled import list_labelled
from monitor.datasets.public import small_images, tiny_imagenet
from monitor.datasets.public.catalogue import folder_of
from monitor.datasets.public.twelve_classes import CLASSES, Names, class_by_name_in
from tests.helpers import encoded, json_lines, production_digits, refusal

RANDOM = np.random.default_rng(0)
GREY, COLOUR = (RANDOM.integers(256, size=s, dtype=np.uint8) for s in ((2, 28, 28), (2, 32, 32, 3)))
JPEG = encoded(Image.fromarray(COLOUR[0]), "JPEG")


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)


def read(name, root, no_download="offline"):
    """Class names and pixels, in the data set's own order."""
    files = list_labelled(folder_of(Path(name), root, no_download))
    rows = sorted(zip(files.items, files.labels, strict=True), key=lambda r: Path(r[0].path).name)
    pixels = [np.asarray(Image.open(item.path)) for item, _ in rows]
    return [files.classes[label] for _, label in rows], pixels


def write_idx(folder, prefix, images, labels):
    header = struct.pack(">4I", 0x803, *images.shape)
    write(folder / f"raw/{prefix}-images-idx3-ubyte", header + images.tobytes())
    header = struct.pack(">2I", 0x801, len(labels))
    write(folder / f"raw/{prefix}-labels-idx1-ubyte", header + bytes(labels))


@pytest.mark.parametrize(
    ("name", "folder", "classes"),
    [
        ("mnist", "MNIST", ["0", "9"]),
        ("kmnist", "KMNIST", ["o", "wo"]),
        ("fashion-mnist", "FashionMNIST", ["T-shirt or top", "Ankle boot"]),
    ],
)
def test_idx_files(name, folder, classes, tmp_path):
    write_idx(tmp_path / folder, "train", GREY, [0, 9])
    write_idx(tmp_path / folder, "t10k", GREY[1:], [9])
    np.testing.assert_equal(read(f"{name}:train", tmp_path), (classes, list(GREY)))
    np.testing.assert_equal(read(f"{name}:test", tmp_path), (classes[1:], [GREY[1]]))


def test_usps_counts_its_labels_from_one(tmp_path):
    levels = " ".join(f"{at + 1}:{1 if at < 16 else -1}" for at in range(256))
    write(tmp_path / "usps.t.bz2", bz2.compress(f"1 {levels}\n10 {levels}\n".encode()))
    names, (image, _) = read("usps:test", tmp_path)
    assert (names, image[0].min(), image[1:].max()) == (["0", "9"], 255, 0)


def test_svhn_calls_zero_ten(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.svhn, "check_integrity", lambda path, _: Path(path).exists())
    scipy.io.savemat(
        tmp_path / "test_32x32.mat", {"X": np.moveaxis(COLOUR, 0, 3), "y": [[10], [3]]}
    )
    np.testing.assert_equal(read("svhn:test", tmp_path), (["0", "3"], list(COLOUR)))


@pytest.mark.parametrize(
    ("name", "kind", "fine"),
    [("cifar10", datasets.CIFAR10, ""), ("cifar100", datasets.CIFAR100, "fine_")],
)
def test_cifar_batches(name, kind, fine, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.cifar, "check_integrity", lambda path, _: Path(path).exists())
    batch = {"data": np.moveaxis(COLOUR, 3, 1).reshape(2, -1), f"{fine}labels": [1, 0]}
    for file, _ in kind.train_list + kind.test_list:
        write(tmp_path / kind.base_folder / file, pickle.dumps(batch))
    names = pickle.dumps({f"{fine}label_names": ["bird", "cat"]})
    write(tmp_path / kind.base_folder / kind.meta["filename"], names)
    np.testing.assert_equal(read(f"{name}:test", tmp_path), (["cat", "bird"], list(COLOUR)))


@pytest.fixture
def publisher(tmp_path):
    """A folder, and the address that serves it."""
    (folder := tmp_path / "published").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_cifar10_1_is_downloaded_only_when_allowed_and_says_so(
    publisher, tmp_path, monkeypatch, caplog
):
    folder, address = publisher
    monkeypatch.setattr(small_images, "CIFAR10_1_URL", address)
    with pytest.raises(MonitorError, match=r"cannot download cifar10.1:v6.*404"):
        read("cifar10.1:v6", tmp_path, None)
    np.save(folder / "cifar10.1_v6_data.npy", COLOUR)
    np.save(folder / "cifar10.1_v6_labels.npy", np.array([9, 0], np.int32))
    with pytest.raises(MonitorError, match=r"cifar10.1:v6 is not in .*, and offline"):
        read("cifar10.1:v6", tmp_path)
    with caplog.at_level("INFO"):
        found = read("cifar10.1:v6", tmp_path, None)
    np.testing.assert_equal(found, (["truck", "airplane"], list(COLOUR)))
    assert "Downloading cifar10.1:v6" in caplog.text


def test_tiny_imagenet_is_checked_unpacked_and_read(publisher, tmp_path, monkeypatch):
    folder, address = publisher
    with zipfile.ZipFile(folder / "tiny.zip", "w") as archive:
        for name in ("train/n01/images/n01_0", "train/n02/images/n02_0", "val/images/val_0"):
            archive.writestr(f"tiny-imagenet-200/{name}.JPEG", JPEG)
        archive.writestr("tiny-imagenet-200/train/n01/n01_boxes.txt", "n01_0.JPEG\t0\t0\t9\t9\n")
        archive.writestr("tiny-imagenet-200/val/val_annotations.txt", "val_0.JPEG\tn02\t0\t0\t9\t9")
    monkeypatch.setattr(tiny_imagenet, "URL", f"{address}/tiny.zip")
    with pytest.raises(MonitorError, match="corrupted"):
        read("tiny-imagenet:train", tmp_path, None)
    checksum = hashlib.md5((folder / "tiny.zip").read_bytes()).hexdigest()
    monkeypatch.setattr(tiny_imagenet, "MD5", checksum)
    assert read("tiny-imagenet:train", tmp_path, None)[0] == ["n01", "n02"]
    assert read("tiny-imagenet:val", tmp_path)[0] == ["n02"]


def scene():
    """Black, with a white object 40 px wide and 60 high at (10, 20)."""
    image = Image.new("L", (100, 100))
    image.paste(255, (10, 20, 50, 80))
    return encoded(image, "JPEG", quality=100)


def test_coco_boxes_are_cropped_but_not_crowds_specks_or_other_classes(tmp_path):
    write(tmp_path / "coco/val2017/7.jpg", scene())
    boxes = [(72, [10, 20, 40, 60], 0), (5, [60.2, 50, 90, 90], 0), (5, [0, 0, 90, 90], 1)]
    boxes += [(5, [0, 0, 10, 90], 0), (17, [0, 0, 90, 90], 0)]
    document = {
        "images": [{"id": 7, "file_name": "7.jpg"}, {"id": 8, "file_name": "unannotated.jpg"}],
        "categories": [{"id": i, "name": n} for i, n in ((5, "airplane"), (17, "cat"), (72, "tv"))],
        "annotations": [
            {"image_id": 7, "category_id": kind, "bbox": box, "iscrowd": crowd}
            for kind, box, crowd in boxes
        ],
    }
    write(tmp_path / "coco/annotations/instances_val2017.json", json.dumps(document))
    names, (whole, cut) = read("coco:val", tmp_path)
    assert (names, whole.shape, cut.shape) == (
        ["tv-monitor", "aeroplane"],
        (60, 40, 3),
        (50, 40, 3),
    )
    assert whole.min() > 240


def test_pascal_boxes_are_cropped_but_not_difficult_ones_or_parts(tmp_path):
    folder = tmp_path / "VOCdevkit/VOC2007"
    box = "<bndbox><xmin>11</xmin><ymin>21</ymin><xmax>50</xmax><ymax>80</ymax></bndbox>"
    part = f"<part><name>head</name>{box.replace('11', '1')}</part>"
    objects = [("person", 0, part), ("motorbike", 0, ""), ("dog", 1, ""), ("sofa", 0, "")]
    body = "".join(
        f"<object><name>{name}</name><difficult>{hard}</difficult>{parts}{box}</object>"
        for name, hard, parts in objects
    )
    write(folder / "Annotations/000001.xml", f"<annotation>{body}</annotation>")
    write(folder / "JPEGImages/000001.jpg", scene())
    write(folder / "ImageSets/Main/test.txt", "000001\n")
    names, (person, _) = read("pascal:test", tmp_path)
    assert (names, person.shape) == (["person", "motorcycle"], (60, 40, 3))
    assert person.min() > 240


@pytest.mark.parametrize(
    ("name", "folder", "categories"),
    [
        ("caltech256:all", "caltech256/256_ObjectCategories", "056.dog 108.hot-dog 159.people"),
        ("imagenet:val", "imagenet/val", "n02099601 n07697537 n09835506"),
    ],
)
def test_the_twelve_classes_are_picked_from_a_larger_set(name, folder, categories, tmp_path):
    for category in categories.split():
        write(tmp_path / folder / category / "0001.jpg", JPEG)
        write(tmp_path / folder / category / "RENAME2", "")
    assert read(name, tmp_path)[0] == ["dog", "person"]


def test_every_data_set_has_all_twelve_classes_and_ilsvrc_does_too():
    from timm.data.imagenet_info import ImageNetInfo

    assert len(CLASSES) == 12
    assert all(set(class_by_name_in(each).values()) == set(CLASSES) for each in Names._fields)
    ours = class_by_name_in("imagenet")
    assert set(ours) <= set(ImageNetInfo("imagenet-22k").label_names())
    assert {ours.get(each) for each in ImageNetInfo().label_names()} >= set(CLASSES)


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("mnist", "write mnist:train or mnist:test"),
        ("coco:test", "write coco:train or coco:val"),
        ("mnits:train", "nor one of the data sets mnist"),
        ("imagenet:val", "put your copy there"),
    ],
)
def test_a_name_that_cannot_be_served_downloads_nothing(name, complaint, tmp_path):
    with pytest.raises(MonitorError, match=complaint):
        read(name, tmp_path, None)


def test_a_damaged_file_leaves_no_half_written_folder(tmp_path):
    np.save(tmp_path / "cifar10.1_v6_data.npy", COLOUR)
    np.save(tmp_path / "cifar10.1_v6_labels.npy", [0])
    with pytest.raises(MonitorError, match=r"cannot read cifar10.1:v6"):
        read("cifar10.1:v6", tmp_path)
    assert not list((tmp_path / "by-class").iterdir())


def test_the_commands_take_a_name(bundle, tmp_path):
    digits = production_digits()[:100]
    images = np.array([each.image.convert("L") for each in digits])
    for prefix in ("train", "t10k"):
        write_idx(tmp_path / "MNIST", prefix, images, [int(each.label) for each in digits])
    command = ("evaluate", "--bundle", bundle, "--data-root", tmp_path)
    (record,) = json_lines(*command, "--json", "mnist:test")
    assert (record["data"], record["images"]) == ("mnist:test", 100)
    assert record["true_accuracy"] > 0.9
    train = ("train", "--out", tmp_path / "out", "--data-root", tmp_path, "--offline")
    assert "--offline forbids" in refusal(*train, "--data", "coco:train")
