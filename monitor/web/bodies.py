"""Stored records as the API gives them. Lists get brief forms, whose size no class adds to."""

import base64
from collections.abc import Iterable, Sequence
from typing import Any

from monitor.web.findings import dropped, mix_explains
from storage.browsing import BY_CLASS, StoredWindow
from storage.cells import CellImage
from storage.records import Label, LabelResult, Thumbnail, WindowResult, why_unknown

Body = dict[str, Any]


def brief_window(window: WindowResult) -> Body:
    return _without_classes(vars(window)) | {
        "unknown": why_unknown(window),
        "mix_explains": mix_explains(window),
    }


def latest_window(window: WindowResult) -> Body:
    drops = dropped(window)
    return brief_window(window) | {
        "weakest_class": next(iter(drops), None),
        "dropped_classes": len({each["name"] for each in drops}),
    }


def whole_window(window: StoredWindow) -> Body:
    result = window.result
    return {
        "id": window.id,
        "history": window.stream_id,
        **vars(result),
        **brief_window(result),
        # JavaScript reorders an object's keys when they look like numbers.
        "class_names": list(result.classes),
        "dropped": dropped(result),
    }


def brief_labels(result: LabelResult) -> Body:
    return {
        name: _without_classes(value) if isinstance(value, dict) else value
        for name, value in vars(result).items()
    }


def _without_classes(fields: Body) -> Body:
    return {name: value for name, value in fields.items() if name not in BY_CLASS}


def images(rows: Iterable[Thumbnail | CellImage], labels: Sequence[Label]) -> list[Body]:
    given = {each.position: each.label for each in labels}
    return [
        {
            "key": each.key,
            "predicted": each.predicted,
            "chance": each.chance,
            "other_class": each.other_class,
            "other_probability": each.other_probability,
            "label": given.get(each.position),
            "thumbnail": _data_url(each.data) if each.data else None,
        }
        for each in rows
    ]


def _data_url(picture: bytes) -> str:
    kind = "png" if picture.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
