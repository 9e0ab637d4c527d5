"""A CSV of paths and labels, as people save one."""

import csv
import io
import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from monitor.errors import MonitorError, some
from monitor.sources.files import is_image_name
from monitor.sources.text import read_text

log = logging.getLogger(__name__)

SEPARATORS = ",;\t| "
SAMPLED_ROWS = 200
LABEL_HEADERS = ("label", "labelname", "class", "classname", "category", "target", "truelabel")
Row = tuple[int, list[str]]
"""A line number, and the cells."""


def read_label_table(table: Path, root: Path) -> dict[str, str]:
    """Each image's path, and its label. Relative paths start at `root`."""
    text = read_text(table)
    try:
        rows = list(_rows(text, max(SEPARATORS, key=lambda each: _examples(text, each))))
    except csv.Error as error:
        raise MonitorError(f"{table} is not CSV: {error}") from error
    examples = [(line, cells) for line, cells in rows if _is_example(cells)]
    if not examples:
        raise MonitorError(
            f"{table} has no row with an image's path and its label, as in a.jpg,cat"
        )
    header = next((cells for line, cells in reversed(rows) if line < examples[0][0]), [])
    path_column, label_column = _columns(table, header, [cells for _, cells in examples])

    labels: dict[str, str] = {}
    unlabelled = 0
    for line, cells in rows[rows.index(examples[0]) :]:
        where = f"{table}, line {line}"
        name, label = ("".join(cells[at : at + 1]) for at in (path_column, label_column))
        if not any(map(is_image_name, cells)) and not re.search(r"[/\\]|\.\w+$", name):
            continue  # A total, a note, or the header again.
        if not is_image_name(name):
            raise MonitorError(f"{where}: {name!r} is not the name of an image")
        if not label:
            unlabelled += 1
            continue
        # A spreadsheet or pandas writes 3 as 3.0 once the column has a gap.
        label = re.sub(r"^(\d+)[.,]0+$", r"\1", label)
        if labels.setdefault(path := _find(root, name, where), label) != label:
            raise MonitorError(f"{where}: {name} is {label!r} here, and {labels[path]!r} above")
    if unlabelled:
        log.warning("Skipping %d rows of %s that have no label", unlabelled, table)
    return labels


def _rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _is_example(cells: list[str]) -> bool:
    return any(map(is_image_name, cells)) and sum(map(bool, cells)) > 1


def _examples(text: str, separator: str) -> int:
    return sum(_is_example(cells) for _, cells in islice(_rows(text, separator), SAMPLED_ROWS))


def _columns(table: Path, header: list[str], examples: list[list[str]]) -> tuple[int, int]:
    cells = [(at, cell) for row in examples for at, cell in enumerate(row) if cell]
    paths = Counter(at for at, cell in cells if is_image_name(cell))
    path_column = paths.most_common(1)[0][0]
    others = sorted({at for at, _ in cells} - {path_column})
    if len(header) > others[-1]:
        names = {re.sub(r"[\W_]", "", header[at]).lower().removesuffix("s"): at for at in others}
        for wanted in LABEL_HEADERS:
            if wanted.removesuffix("s") in names:
                return path_column, names[wanted.removesuffix("s")]
    if len(others) > 1:
        raise MonitorError(
            f"{table} has {len(others)} columns beside the paths: head one of them `label`, and "
            f"quote any cell that holds the separator (the header is: {some(header) or 'none'})"
        )
    return path_column, others[0]


def _find(root: Path, name: str, where: str) -> str:
    # Windows writes backslashes, and macOS spells accents differently.
    slashed = name.replace("\\", "/")
    for spelling in (name, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))):
        if os.path.isfile(path := os.path.normpath(root / spelling)):
            return path
    raise MonitorError(f"{where}: no such file: {root / slashed}")
