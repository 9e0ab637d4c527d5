"""Labelled images: a folder with one subfolder a class, or a CSV. Labels match a model by name."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from monitor.common.errors import MonitorError, some
from monitor.datasets.class_names import folded, match_names
from monitor.datasets.label_table import read_label_table
from monitor.sources.files import FileItem, file_item, list_images
from monitor.sources.item import printable


@dataclass(frozen=True)
class LabelledFiles:
    """Image files and their labels, which are positions in `classes`."""

    root: Path
    items: list[FileItem]
    labels: list[int]
    classes: list[str]

    def matched_to(self, classes: Sequence[str]) -> "LabelledFiles":
        """Return the same files, labelled by position in a model's `classes`."""
        label_of = match_names(self.classes, classes)
        if unknown := [name for name in self.classes if name not in label_of]:
            raise MonitorError(
                f"{self.root} has classes that the model does not know: {some(unknown)}; "
                f"its classes are {some(classes)}"
            )
        labels = [label_of[self.classes[label]] for label in self.labels]
        return replace(self, labels=labels, classes=list(classes))

    def check_spelling(self) -> None:
        """Refuse CSV labels that look like two spellings of one class, before training on them.

        Class folders are not checked: two folders are taken to be meant.
        """
        spelling: dict[str, str] = {}
        for name in self.classes if self.root.is_file() else ():
            if (other := spelling.setdefault(folded(name).rstrip("."), name)) != name:
                raise MonitorError(
                    f"{self.root} has the labels {other!r} and {name!r}; spell them alike if "
                    "they are one class, and else give them names that differ by more"
                )


def list_labelled(
    data: Path, classes: Sequence[str] | None = None, table: Path | None = None
) -> LabelledFiles:
    """Label by position in `classes`, or by the sorted names when there are none yet.

    `data` is the folder of classes, the folder that `table`'s paths start at, or a table itself.
    """
    if data.is_file() and not table:
        data, table = data.parent, data
    if not data.is_dir():
        raise MonitorError(f"no such folder: {data}")
    if table:
        rows = sorted(read_label_table(table, data).items())
        items, names = [file_item(path, path) for path, _ in rows], [name for _, name in rows]
    else:
        items = list_images([data])
        if loose := [item.key for item in items if item.folder == str(data).rstrip("/")]:
            raise MonitorError(
                f"{loose[0]} is in no class folder ({len(loose)} such images); "
                f"{data} needs one subfolder a class, or a CSV of labels"
            )
        names = [printable(os.path.basename(item.folder)) for item in items]
    position = {name: index for index, name in enumerate(sorted(set(names)))}
    files = LabelledFiles(table or data, items, [position[name] for name in names], list(position))
    return files.matched_to(classes) if classes else files
