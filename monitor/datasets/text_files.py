"""Reads small text files that people write or export, in any of the usual encodings."""

from pathlib import Path

import charset_normalizer

from monitor.common.errors import MonitorError

MAX_BYTES = 256 * 2**20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: Path) -> str:
    if not path.is_file():
        raise MonitorError(f"no such file: {path}")
    if path.stat().st_size > MAX_BYTES:
        raise MonitorError(f"{path} is over the limit of {MAX_BYTES:,} bytes")
    text = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=1).best()
    if text is None or "\0" in str(text):
        raise MonitorError(f"{path} is not text; save it as CSV or text, in UTF-8")
    return str(text)
