"""Escapes untrusted names, from files and senders, for logs, terminals and spreadsheets."""

import re

CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# In many countries a spreadsheet starts a cell at each semicolon, whatever the quotes say.
CELL_START, FORMULA = r"(?:^|(?<=[;\t\r\n]))", r"(?=['\"\s]{0,9}[=+\-@])"


def one_line(text: str) -> str:
    """Escapes control characters, so that the text cannot forge a log line or drive a terminal."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def as_cell(text: str) -> str:
    """Adds an apostrophe wherever a spreadsheet would see a formula. `from_cell` undoes it."""
    return re.sub(CELL_START + FORMULA, "'", text)


def from_cell(cell: str) -> str:
    return re.sub(f"{CELL_START}'{FORMULA}", "", cell)
