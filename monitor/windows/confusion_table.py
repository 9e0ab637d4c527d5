"""A confusion matrix as results store it: counts by true and then predicted class name."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from storage.records import NO_CLASS_NAME

WHOLE_MATRIX, LARGEST_CELLS = 20, 400
"""Past that many classes, a result keeps only the largest cells of its confusion matrix."""


def confusion_by_name(confusion: csr_array, names: Sequence[str]) -> dict[str, dict[str, float]]:
    rows = [*names, NO_CLASS_NAME]
    if confusion[[-1]].sum() < 0.5:
        confusion = confusion[:-1]
    if len(names) <= WHOLE_MATRIX:
        counts = confusion.toarray().round(2).tolist()
        return {k: dict(zip(names, x, strict=True)) for k, x in zip(rows, counts, strict=False)}
    cells, table = confusion.tocoo(), dict[str, dict[str, float]]()
    # Right and wrong cells take turns, or the diagonal would crowd out every mistake.
    order = np.argsort(-cells.data, stable=True)
    right = (cells.row == cells.col)[order]
    turns = np.where(right, right.cumsum(), (~right).cumsum())
    for at in np.sort(order[np.argsort(turns, stable=True)[:LARGEST_CELLS]]):
        if count := round(float(cells.data[at]), 2):
            table.setdefault(rows[cells.row[at]], {})[names[cells.col[at]]] = count
    return table
