"""A model's class names: reading a list of them, and finding the one that a label means."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from monitor.common.errors import MonitorError
from monitor.datasets.text_files import read_text

WORDNET_ID = re.compile(r"n\d{8}")


def read_class_names(path: Path) -> list[str]:
    """Read class names from a text or JSON file, in the order of the model's outputs."""
    text = read_text(path).strip()
    if not text.startswith(("[", "{")):
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        if len(lines) == 1:
            return [name.strip() for name in re.split("[,;\t]", lines[0])]
        numbered = [re.fullmatch(rf"{at}[\s,;:]+(.+)", line) for at, line in enumerate(lines)]
        return [found[1] for found in numbered if found] if all(numbered) else lines
    try:
        return _from_json(json.loads(text))
    except (ValueError, KeyError, TypeError) as error:
        raise MonitorError(
            f"{path} must be a JSON list of names, or map each output's number, from 0, "
            f"to or from its name ({error!r})"
        ) from error


def _from_json(content: Any) -> list[str]:
    if isinstance(content, dict):
        content = content.get("id2label", content)
        if all(isinstance(value, int) for value in content.values()):
            content = {str(index): name for name, index in content.items()}
        content = [content[str(index)] for index in range(len(content))]
    return [", ".join(name) if isinstance(name, list) else str(name) for name in content]


def made_distinct(classes: Sequence[str]) -> list[str]:
    """Add its position to each repeated name. ImageNet has two classes called crane."""
    counts = Counter(classes)
    return [name if counts[name] == 1 else f"{name} ({at})" for at, name in enumerate(classes)]


def match_names(names: Iterable[str], classes: Sequence[str]) -> dict[str, int]:
    """Return the position in `classes` of each name that matches exactly one class.

    Exact spelling is tried first, and then ever looser comparisons.
    """
    names, found = set(names), dict[str, int]()
    readings: list[Callable[[str], list[str]]] = [
        lambda name: [name],
        lambda name: [folded(name)],
        lambda name: [_worded(name)],
        lambda name: [_worded(each) for each in re.split(r",|(?<=^n\d{8}) ", name)],
    ]
    for read in readings:
        meanings = defaultdict(set)
        for index, name in enumerate(classes):
            for key in read(name):
                meanings[key].add(index)
        for name in names - found.keys():
            if len(answers := meanings[read(name)[0]]) == 1:
                (found[name],) = answers
    if not found and all(name.isdecimal() for name in names):
        unnumbered = not any(name.isdecimal() for name in classes)
        return {name: int(name) for name in names if unnumbered and int(name) < len(classes)}
    if not found and all(map(WORDNET_ID.fullmatch, names)):
        return _imagenet(names, classes)
    return found


def folded(name: str) -> str:
    # macOS spells accents differently from everything else, and CJK keyboards type wide letters.
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _worded(name: str) -> str:
    word = re.sub(r"[\s_-]+", " ", folded(name)).strip()
    # A spreadsheet turns 007 into 7. A minus sign is not a separator.
    return str(int(name)) if re.fullmatch(r"-?\d{1,9}", name.strip()) else word


def _imagenet(ids: set[str], classes: Sequence[str]) -> dict[str, int]:
    """Match WordNet ids, which name ImageNet's folders, to classes that are named in words."""
    from timm.data.imagenet_info import ImageNetInfo

    info = ImageNetInfo()
    return {
        name: index
        for index, (name, words) in enumerate(zip(info.label_names(), classes, strict=False))
        if name in ids and _worded(info.index_to_description(index).split(",")[0]) in _worded(words)
    }
