"""Plots estimates against true accuracy."""

import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

COLUMNS = 5


class Points(NamedTuple):
    """The true and the estimated accuracy of some windows."""

    truths: Sequence[float]
    estimates: Sequence[float]


def scatter_png(panels: Mapping[str, Mapping[str, Points]]) -> bytes:
    """Draw a PNG with a panel for each estimator, and a colour for each data set."""
    # Slow to import, and the daemon never draws.
    from matplotlib.figure import Figure

    rows = -(-len(panels) // COLUMNS)
    figure = Figure(figsize=(2.8 * COLUMNS, 2.8 * rows + 0.8), layout="constrained")
    for position, (title, sets) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, COLUMNS, position, aspect=1, title=title)
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="true accuracy", ylabel="estimate")
        axes.plot([0, 1], [0, 1], color="0.7", linewidth=1, zorder=0)
        marks = [
            axes.scatter(*points, s=12, alpha=0.6, linewidths=0, clip_on=False)
            for points in sets.values()
        ]
    # A dollar sign in a folder's name would start a formula.
    figure.legend(
        marks, [name.replace("$", r"\$") for name in sets], loc="outside lower center", ncols=4
    )
    file = io.BytesIO()
    figure.savefig(file, format="png", metadata={"Software": None})
    return file.getvalue()
