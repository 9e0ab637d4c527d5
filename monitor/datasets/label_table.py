"""Reads a CSV of image paths and labels, and finds the files that it names."""

import os
import unicodedata
from pathlib import Path

from monitor.common.errors import MonitorError
from monitor.datasets.label_rows import labelled_rows
from monitor.datasets.text_files import read_text
from monitor.sources.files import is_image_name


def read_label_table(table: Path, root: Path) -> dict[str, str]:
    """Return each image's label by its path. Relative paths start at `root`."""
    labels: dict[str, str] = {}
    for where, name, label in labelled_rows(table, read_text(table), is_image_name):
        if not is_image_name(name):
            raise MonitorError(f"{where}: {name!r} is not the name of an image")
        if labels.setdefault(path := _find(root, name, where), label) != label:
            raise MonitorError(f"{where}: {name} is {label!r} here, and {labels[path]!r} above")
    return labels


def _find(root: Path, name: str, where: str) -> str:
    # Windows writes backslashes, and macOS spells accents differently.
    slashed = name.replace("\\", "/")
    for spelling in (name, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))):
        if os.path.isfile(path := os.path.normpath(root / spelling)):
            return path
    raise MonitorError(f"{where}: no such file: {root / slashed}")
