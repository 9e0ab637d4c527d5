"""Imports a table of late labels."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import Connection

from monitor.common.errors import MonitorError, some
from monitor.datasets.class_names import folded, match_names
from monitor.datasets.label_rows import labelled_rows
from monitor.datasets.text_files import read_text
from monitor.labels.matching import ById, ByKey
from monitor.labels.results import update_results
from storage import bundles, labels
from storage.database import Database
from storage.records import Label, LabelResult, Stream

log = logging.getLogger(__name__)

NO_CLASS = "none"


def import_labels(
    database: Database, table: Path, streams: Sequence[Stream]
) -> list[tuple[Stream, LabelResult]]:
    """Stores all of the table's labels, or none. A later label for an image replaces an earlier."""
    text, by_id = read_text(table), {stream.id: stream for stream in streams}
    with database.reading() as connection:
        ids = ById(connection, text, by_id)
        matcher = ids if ids.images else ByKey(connection, text, by_id)
        given: dict[labels.Place, Label] = {}
        unknown = []
        for where, name, label in labelled_rows(table, text, matcher.is_name, any_name=True):
            if not (images := matcher.find(name, where)):
                unknown.append(name)
            for image in images:
                place = (image.window_id, image.position)
                if (earlier := given.setdefault(place, image._replace(label=label)).label) != label:
                    raise MonitorError(f"{where}: {name} is {label!r} here, and {earlier!r} above")
        if not given:
            examples = f" ({some(unknown, 3)})" if unknown else ""
            raise MonitorError(f"{table} has no label for an image that was scored{examples}")
        rows = _with_class_names(connection, table, list(given.values()))
    if unknown:
        log.warning("%d images were not scored, or were pruned: %s", len(unknown), some(unknown, 3))
    with database.writing() as connection:
        labels.save(connection, rows)
        bundle_of = labels.bundles_of(connection, {row.window_id for row in rows})
        touched = {(row.stream_id, bundle_of[row.window_id]) for row in rows}
        return [
            (by_id[stream_id], result)
            for stream_id in sorted({row.stream_id for row in rows})
            for bundle, result in update_results(connection, stream_id).items()
            if (stream_id, bundle) in touched
        ]


def _with_class_names(connection: Connection, table: Path, given: list[Label]) -> list[Label]:
    bundle_of = labels.bundles_of(connection, {each.window_id for each in given})
    by_bundle = defaultdict(list)
    for each in given:
        by_bundle[bundle_of[each.window_id]].append(each)
    rows = []
    for bundle_id, group in by_bundle.items():
        if not (bundle := bundles.load(connection, bundle_id)):
            raise MonitorError(f"the classes of bundle {bundle_id} are not stored; run it once")
        names = {each.label or "" for each in group}
        nothing = {name for name in names if folded(name) == NO_CLASS}
        nothing -= match_names(nothing, bundle.classes).keys() if nothing else set()
        meaning = {
            name: bundle.classes[at]
            for name, at in match_names(names - nothing, bundle.classes).items()
        }
        meaning |= dict.fromkeys(nothing, "")
        if strange := sorted(names - meaning.keys()):
            raise MonitorError(
                f"{table}: the model has no class {some(list(map(repr, strange)))}; it has "
                f"{some(bundle.classes)}. Write `{NO_CLASS}` for an image of no class"
            )
        rows += [each._replace(label=meaning[each.label or ""]) for each in group]
    return rows
