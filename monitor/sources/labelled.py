"""A labelled folder: one subfolder a class, matched to a model by name."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from monitor.errors import MonitorError
from monitor.sources.files import FileItem, list_images
from monitor.sources.item import printable


@dataclass(frozen=True)
class LabelledFiles:
    root: Path
    items: list[FileItem]
    labels: list[int]
    classes: list[str]


def list_labelled(root: Path, classes: Sequence[str] | None = None) -> LabelledFiles:
    """Label by position in `classes`, or by the sorted folder names when there are none yet."""
    if not root.is_dir():
        raise MonitorError(f"no such folder: {root}")
    items = list_images([root])
    if loose := [item.key for item in items if item.folder == str(root).rstrip("/")]:
        raise MonitorError(
            f"{loose[0]} is in no class folder ({len(loose)} such images); "
            f"{root} needs one subfolder a class"
        )
    names = [printable(os.path.basename(item.folder)) for item in items]
    folders = sorted(set(names))
    classes = list(classes or folders)
    # `A` and `a` may be two classes, so case is ignored only where that leaves one answer.
    folded = Counter(map(_folded, classes))
    loosely = {_folded(name): i for i, name in enumerate(classes) if folded[_folded(name)] == 1}
    label_of = {name: loosely[_folded(name)] for name in folders if _folded(name) in loosely}
    label_of |= {name: index for index, name in enumerate(classes)}
    if unknown := [name for name in folders if name not in label_of]:
        raise MonitorError(
            f"{root} has class folders that the model does not know: {_some(unknown)}; "
            f"its classes are {_some(classes)}"
        )
    return LabelledFiles(root, items, [label_of[name] for name in names], classes)


def _folded(name: str) -> str:
    # macOS spells accents differently from everything else.
    return unicodedata.normalize("NFC", name).strip().casefold()


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
