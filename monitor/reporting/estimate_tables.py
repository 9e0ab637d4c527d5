"""The tables that `monitor estimate` prints."""

from collections.abc import Sequence

from monitor.reporting.class_tables import (
    FEW_CLASSES,
    FEW_ROWS,
    MOST_CLASSES_IN_MATRIX,
    ConfusionSum,
    Row,
    class_rows,
    class_table,
)
from monitor.reporting.tables import (
    MEAN_HEADERS,
    OPTIONAL_HEADERS,
    WINDOW_HEADERS,
    counted,
    mean_cells,
    percent,
    table,
    window_cells,
)
from storage.records import WindowResult, why_unknown

HEADERS = ("window", "images", "unreadable", *WINDOW_HEADERS, *MEAN_HEADERS)


class EstimateTables:
    """Takes windows as they are scored, and keeps only what it will print."""

    def __init__(self, classes: Sequence[str], *, per_class: bool, mix_is_given: bool) -> None:
        self._classes, self._per_class, self._mix_is_given = classes, per_class, mix_is_given
        self._rows: list[Row] = []
        self._by_class: list[list[Row]] = []
        """The rows of each window."""
        self._confusion = ConfusionSum()
        self._learnt_windows = 0
        self._reference = ""

    def add(self, number: int, result: WindowResult, *, learnt: bool) -> None:
        """`learnt` says whether the usual class mix has learnt from this window."""
        counts = (number, result.images, result.unreadable)
        self._rows.append((*counts, *window_cells(result), *mean_cells(result)))
        if result.classes and (self._per_class or len(self._classes) <= FEW_CLASSES):
            self._by_class.append(class_rows(result, number))
        if len(self._classes) <= MOST_CLASSES_IN_MATRIX and not why_unknown(result):
            self._confusion.add(result)
        if result.classes or not self._reference:
            self._reference = self._describe_reference(number, result)
        self._learnt_windows += learnt

    def __str__(self) -> str:
        parts = [table(HEADERS, self._rows, OPTIONAL_HEADERS)]
        rows = [row for window in self._by_class for row in window]
        if len(rows) > FEW_ROWS and not self._per_class:
            parts.append(class_table(["window"], self._by_class[-1]))
            parts.append("--per-class shows the earlier windows too.")
        elif rows:
            parts.append(class_table(["window"], rows))
        elif len(self._classes) > FEW_CLASSES and not self._per_class:
            parts.append(f"--per-class shows each of the {len(self._classes)} classes.")
        if windows := self._confusion.windows:
            title = f"Expected images by true and predicted class, in {counted(windows, 'window')}:"
            parts += (title, self._confusion.as_table(self._classes))
        return "\n\n".join([*parts, self._reference])

    def _describe_reference(self, number: int, result: WindowResult) -> str:
        text = f"Reference accuracy: {percent(result.reference_accuracy)}"
        if result.reference_at_mix is None:
            return text
        usual = "the labelled images' class mix"
        if self._mix_is_given:
            usual = "the class mix given with --mix"
        elif self._learnt_windows:
            usual = f"the class mix learnt from {counted(self._learnt_windows, 'healthy window')}"
        own = "unknown" if why_unknown(result) else percent(result.reference_at_mix)
        return f"{text} at {usual}, and {own} at the mix of window {number}"
