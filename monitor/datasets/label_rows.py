"""Finds the names and labels in a CSV, whatever its separator, header and column order."""

import csv
import io
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from monitor.common.errors import MonitorError, some
from monitor.common.escaping import from_cell

log = logging.getLogger(__name__)

SEPARATORS = ",;\t| "
SAMPLED_ROWS = 200
LABEL_HEADERS = ("label", "labelname", "class", "classname", "category", "target", "truelabel")
IsName = Callable[[str], bool]
Row = tuple[int, list[str]]
"""A line number, and the cells."""


def labelled_rows(
    table: Path, text: str, is_name: IsName, *, any_name: bool = False
) -> Iterator[tuple[str, str, str]]:
    """Yield each row's place in the file, the name of its image, and its label.

    With `any_name`, a row under the header counts even if `is_name` does not know it.
    """
    try:
        rows = list(_rows(text, max(SEPARATORS, key=lambda each: _examples(text, each, is_name))))
    except csv.Error as error:
        raise MonitorError(f"{table} is not CSV: {error}") from error
    examples = [(line, cells) for line, cells in rows if _is_example(cells, is_name)]
    if not examples:
        raise MonitorError(
            f"{table} has no row with an image's path and its label, as in a.jpg,cat"
        )
    first = rows.index(examples[0])
    headed = (at for at in reversed(range(first)) if any(map(_heads_labels, rows[at][1])))
    header_at = next(headed, None)
    header = rows[first - 1 if header_at is None else header_at][1] if first else []
    if any_name:
        first = min(first, 1) if header_at is None else header_at + 1
    name_column, label_column = _columns(table, header, [cells for _, cells in examples], is_name)

    unlabelled = 0
    for line, cells in rows[first:]:
        name, label = ("".join(cells[at : at + 1]) for at in (name_column, label_column))
        named = any(map(is_name, cells)) or re.search(r"[/\\]|\.\w+$", name)
        if not named and not (any_name and name and cells != header):
            continue  # A total, a note, or the header again.
        if label:
            # A spreadsheet or pandas writes 3 as 3.0 once the column has a gap.
            label = re.sub(r"^(\d+)[.,]0+$", r"\1", from_cell(label))
            yield f"{table}, line {line}", from_cell(name), unicodedata.normalize("NFC", label)
        else:
            unlabelled += 1
    if unlabelled:
        log.warning("Skipping %d rows of %s that have no label", unlabelled, table)


def _rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _is_example(cells: list[str], is_name: IsName) -> bool:
    return any(map(is_name, cells)) and sum(map(bool, cells)) > 1


def _examples(text: str, separator: str, is_name: IsName) -> int:
    rows = islice(_rows(text, separator), SAMPLED_ROWS)
    return sum(_is_example(cells, is_name) for _, cells in rows)


def _plain(title: str) -> str:
    return re.sub(r"[\W_]", "", title).lower().removesuffix("s")


def _heads_labels(title: str) -> bool:
    return _plain(title) in map(_plain, LABEL_HEADERS)


def _columns(
    table: Path, header: list[str], examples: list[list[str]], is_name: IsName
) -> tuple[int, int]:
    cells = {(at, cell) for row in examples for at, cell in enumerate(row) if cell}
    # The name column has the most distinct names: a label such as 7 can also be an image's id.
    distinct = Counter(at for at, cell in sorted(cells) if is_name(cell))
    name_column = distinct.most_common(1)[0][0]
    others = sorted({at for at, _ in cells} - {name_column})
    if len(header) > others[-1]:
        names = {_plain(title): at for at, title in enumerate(header) if at != name_column}
        for wanted in LABEL_HEADERS:
            if wanted.removesuffix("s") in names:
                return name_column, names[wanted.removesuffix("s")]
    if len(others) > 1:
        raise MonitorError(
            f"{table} has {len(others)} columns beside the paths: head one of them `label`, and "
            f"quote any cell that holds the separator (the header is: {some(header) or 'none'})"
        )
    return name_column, others[0]
