"""The fields of a window's result that are about classes, to and from arrays."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from monitor.estimators.classes.counts import Tally, Vector
from monitor.estimators.classes.figures import Shares
from storage.records import ClassFigures, WindowResult

DIGITS = 4


def by_name(names: Sequence[str], columns: Mapping[str, Vector]) -> dict[str, ClassFigures]:
    """Turns one array a field into one record a class. A field that is not given is None."""
    lists = [np.round(each, DIGITS).tolist() for each in columns.values()]
    empty: Any = dict.fromkeys(ClassFigures.__annotations__)
    return {
        name: empty | {k: None if math.isnan(x) else x for k, x in zip(columns, row, strict=True)}
        for name, *row in zip(names, *lists, strict=True)
    }


def own_columns(tally: Tally) -> dict[str, Vector]:
    with np.errstate(invalid="ignore"):
        return {"estimated_accuracy": tally.right / tally.predicted, "true_images": tally.true}


def share_columns(name: str, shares: Shares) -> dict[str, Vector]:
    keys = (name, f"{name}_lower", f"{name}_upper", f"reference_{name}", f"{name}_shortfall")
    return dict(zip(keys, shares, strict=True))


def tally_of(result: WindowResult) -> Tally:
    """Reads the counts back, so that a restart pools just what an unbroken run would."""
    rows = [
        (each["images"], each["true_images"] or 0, each["estimated_accuracy"] or 0)
        for each in result.classes.values()
    ]
    predicted, true, right_share = np.array(rows, float).T
    independence = result.effective_images / result.images
    right = np.minimum(predicted * right_share, true)
    return Tally(
        predicted,
        true,
        right,
        independence,
        result.own_error,
        result.first_image_at,
        result.images_changed,
    )
