"""Draws the plots of docs/papers.md."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.papers.records import PAPERS, WIDE, Point, Records, correlation, papers_line
from benchmarks.papers.runs import SETUPS, TABLE_SETUPS, Setup


def draw_correlations(records: Records, folder: Path) -> None:
    _draw(records, "simclr", "SimCLR top-1", SETUPS, folder / "papers-simclr.png")
    _draw(records, "rotation", "rotation accuracy", TABLE_SETUPS, folder / "papers-rotation.png")


def _draw(records: Records, task: str, score: str, setups: tuple[Setup, ...], path: Path) -> None:
    rows = -(-len(setups) // 3)
    figure = Figure(figsize=(10, 3 * rows + 0.4), dpi=80, layout="constrained")
    for position, setup in enumerate(setups, 1):
        if not (record := records(setup, task=task)):
            continue
        sets = record.sets[PAPERS]
        axes = figure.add_subplot(rows, 3, position, xlabel=score, ylabel="accuracy")
        axes.set_title(f"{setup.name}: r = {correlation(sets):.2f}")
        axes.scatter(*_columns(record.sets[WIDE]), s=8, color="0.75", label="wide shifts")
        axes.scatter(*_columns(sets), s=8, label=PAPERS)
        axes.scatter(*_columns([record.clean]), marker="*", s=90, color="C2", label="unshifted")
        real = list(record.targets.values())
        axes.scatter(*_columns(real), marker="D", color="C3", label="real targets")
        line, ordered = papers_line(sets), sorted(sets, key=lambda each: each.score)
        axes.plot([each.score for each in ordered], [line(each) for each in ordered], color="k")
    if figure.axes:
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
        figure.savefig(path, metadata={"Software": None})


def _columns(points: list[Point]) -> tuple[list[float], list[float]]:
    return [each.score for each in points], [each.accuracy for each in points]
