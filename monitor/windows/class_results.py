"""The fields of a window's result that are about classes, to and from arrays."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from monitor.estimators.classes.counts import Tally, Vector
from monitor.estimators.classes.figures import Shares
from storage.records import NO_CLASS_NAME, ClassFigures, WindowResult

WHOLE_MATRIX, LARGEST_CELLS = 20, 400
"""Past that many classes, a result keeps only the largest cells of its confusion matrix."""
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
    return Tally(predicted, true, right, independence, result.own_error, result.first_image_at)


def confusion_by_name(confusion: csr_array, names: Sequence[str]) -> dict[str, dict[str, float]]:
    rows = [*names, NO_CLASS_NAME]
    if confusion[[-1]].sum() < 0.5:
        confusion = confusion[:-1]
    if len(names) <= WHOLE_MATRIX:
        counts = confusion.toarray().round(2).tolist()
        return {k: dict(zip(names, x, strict=True)) for k, x in zip(rows, counts, strict=False)}
    cells, table = confusion.tocoo(), dict[str, dict[str, float]]()
    for at in np.sort(np.argsort(-cells.data, stable=True)[:LARGEST_CELLS]):
        if count := round(float(cells.data[at]), 2):
            table.setdefault(rows[cells.row[at]], {})[names[cells.col[at]]] = count
    return table
