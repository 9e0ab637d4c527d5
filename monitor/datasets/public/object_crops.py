"""The 12 classes, cropped from the boxes of COCO 2017 and Pascal VOC 2007."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from monitor.datasets.public.base import Examples, Published, fetch_archive
from monitor.datasets.public.twelve_classes import class_by_name_in

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""
MIN_SIDE = 32
"""Smaller boxes are skipped: COCO calls them small, and few are recognisable out of context."""
COCO_URL = "http://images.cocodataset.org"
COCO_MD5 = {
    "annotations/annotations_trainval2017.zip": "f4bbac642086de4f52a3fdda2de5fa2c",
    "zips/train2017.zip": "cced6f7f71b7629ddf16f17bbcfab6b2",
    "zips/val2017.zip": "442b8da7639aecaf257c1dceb8ba8c80",
}


def _read_coco(root: Path, split: str) -> Examples:
    folder, ours = root / "coco", class_by_name_in("coco")
    document = json.loads((folder / f"annotations/instances_{split}2017.json").read_bytes())
    class_of = {each["id"]: ours.get(each["name"]) for each in document["categories"]}
    boxes = defaultdict(list)
    for each in document["annotations"]:
        if (name := class_of[each["category_id"]]) and not each.get("iscrowd"):
            left, top, width, height = each["bbox"]
            boxes[each["image_id"]].append((name, (left, top, left + width, top + height)))
    for image in document["images"]:
        yield from _crops(folder / f"{split}2017" / image["file_name"], boxes[image["id"]])


def _download_coco(root: Path, split: str) -> None:
    for path, md5 in COCO_MD5.items():
        if path.startswith(("annotations", f"zips/{split}")):
            fetch_archive(f"{COCO_URL}/{path}", md5, root / "coco")


def _read_pascal(root: Path, split: str) -> Examples:
    folder, ours = root / "VOCdevkit/VOC2007", class_by_name_in("pascal")
    for stem in (folder / f"ImageSets/Main/{split}.txt").read_text().split():
        boxes = []
        for each in ElementTree.parse(folder / f"Annotations/{stem}.xml").findall("object"):
            name = ours.get(each.findtext("name", "").strip())
            if name and each.findtext("difficult", "").strip() != "1":
                left, top, right, bottom = (
                    float(each.findtext(f"bndbox/{edge}", ""))
                    for edge in ("xmin", "ymin", "xmax", "ymax")
                )
                # Pascal counts pixels from 1, and includes both ends.
                boxes.append((name, (left - 1, top - 1, right, bottom)))
        yield from _crops(folder / f"JPEGImages/{stem}.jpg", boxes)


def _download_pascal(root: Path, split: str) -> Any:
    from torchvision.datasets import VOCDetection

    return VOCDetection(root, "2007", split, download=True)


def _crops(path: Path, boxes: Sequence[tuple[str, Box]]) -> Examples:
    from PIL import Image

    if not boxes:
        return
    with Image.open(path) as image:
        for name, (left, top, right, bottom) in boxes:
            left, top = max(left, 0), max(top, 0)
            right, bottom = min(right, image.width), min(bottom, image.height)
            if min(right - left, bottom - top) >= MIN_SIDE:
                yield name, image.crop((left, top, right, bottom)).convert("RGB")


COCO = Published(("train", "val"), _read_coco, _download_coco, ".jpg")
PASCAL = Published(("test", "trainval", "train", "val"), _read_pascal, _download_pascal, ".jpg")
