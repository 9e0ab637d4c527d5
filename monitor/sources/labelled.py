"""A labelled folder: one subfolder a class, matched to a model by name."""

import unicodedata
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
    if loose := [item.key for item in items if not item.folder]:
        raise MonitorError(
            f"{loose[0]} is in no class folder ({len(loose)} such images); "
            f"{root} needs one subfolder a class"
        )
    folders = sorted({item.folder for item in items})
    if classes is None:
        classes = list({_folded(folder): printable(folder) for folder in folders}.values())
    position = {_folded(name): index for index, name in enumerate(classes)}
    if unknown := [folder for folder in folders if _folded(folder) not in position]:
        raise MonitorError(
            f"{root} has class folders that the model does not know: {_some(unknown)}; "
            f"its classes are {_some(classes)}"
        )
    label_of = {folder: position[_folded(folder)] for folder in folders}
    return LabelledFiles(root, items, [label_of[item.folder] for item in items], list(classes))


def _folded(name: str) -> str:
    # macOS spells accents differently from everything else.
    return unicodedata.normalize("NFC", printable(name)).strip().casefold()


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
