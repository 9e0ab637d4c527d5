"""Tiny ImageNet: 200 classes at 64 px, named by their WordNet ids."""

from pathlib import Path

from monitor.datasets.public.base import Examples, Published, fetch_archive

URL, MD5 = "http://cs231n.stanford.edu/tiny-imagenet-200.zip", "90528d7ca1a48142e341f4ef8d21d0de"


def _read(root: Path, split: str) -> Examples:
    folder = root / "tiny-imagenet-200" / split
    if split == "val":
        for line in (folder / "val_annotations.txt").read_text().splitlines():
            name, label, *_ = line.split()
            yield label, folder / "images" / name
    else:
        for each in sorted(folder.iterdir()):
            yield from ((each.name, path) for path in sorted(each.glob("images/*.JPEG")))


TINY_IMAGENET = Published(("train", "val"), _read, lambda root, _: fetch_archive(URL, MD5, root))
