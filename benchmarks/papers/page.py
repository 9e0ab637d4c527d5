"""Rewrites the tables of docs/papers.md, each between `<!-- name -->` and `<!-- end -->`."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from benchmarks.papers import ablations, correlations, table_1
from benchmarks.papers.figures import draw_correlations
from benchmarks.papers.records import Records

TABLES: Mapping[str, Callable[[Records], str]] = {
    each.__name__: each
    for each in (
        *(correlations.headline, correlations.tasks, correlations.backbones),
        *(correlations.schedules, correlations.edit_effects, table_1.estimates),
        *(ablations.settings, ablations.task_cost, ablations.set_counts),
        *(ablations.group_sizes, ablations.unseen_transforms),
    )
}
SLOT = re.compile(r"<!-- (\w+) -->\n.*?<!-- end -->", re.DOTALL)


def write_page(page: Path, work: Path) -> None:
    records = Records(work)

    def filled(slot: re.Match[str]) -> str:
        return f"<!-- {slot[1]} -->\n{TABLES[slot[1]](records)}\n<!-- end -->"

    page.write_text(SLOT.sub(filled, page.read_text(encoding="utf-8")), encoding="utf-8")
    draw_correlations(records, page.parent)
