"""Stores late labels, and the random samples that were drawn for labelling."""

import heapq
from collections.abc import Collection, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, insert, null, select, tuple_

from storage.records import Label, LabelResult, Population, Stream, is_known
from storage.retention import pruned_up_to
from storage.tables import images, label_results, labels, samples, windows
from storage.upsert import upsert

Place = tuple[int, int]
"""Where an image is stored: its window's id, and its position in that window."""
PLACES_PER_QUERY = 500
MOST_MISTAKES = 5000
"""How many wrong cells a population keeps. The labels alone then measure the rest."""

_CHANCE = func.coalesce(images.c.probability_correct, images.c.confidence)
_SCORED = (
    select(images.c.window_id, images.c.position, windows.c.stream_id, images.c.key)
    .add_columns(images.c.predicted, _CHANCE.label("chance"), null().label("label"))
    .add_columns(images.c.other_class, images.c.other_probability)
    .join_from(windows, images)
    .where(images.c.predicted.is_not(None))
)
_LABELS = select(*(labels.c[name] for name in Label._fields))


class Sample(NamedTuple):
    """A random sample drawn for labelling: what it was drawn from, and which images are in it."""

    population: Population
    members: list[Place]


def scored_images(connection: Connection, stream_ids: Collection[int]) -> Iterator[Label]:
    """Every image that can be labelled, with its label if it has one."""
    query = _SCORED.where(windows.c.stream_id.in_(stream_ids))
    yield from (Label(*row) for row in connection.execute(query.execution_options(yield_per=5000)))
    yield from (
        Label(*row) for row in connection.execute(_LABELS.where(labels.c.stream_id.in_(stream_ids)))
    )


def images_at(connection: Connection, places: Sequence[Place]) -> dict[Place, Label]:
    """The scored images at these places, with their labels where they have any."""
    found: dict[Place, Label] = {}
    # In order, each query reads few windows.
    places = sorted(places)
    for start in range(0, len(places), PLACES_PER_QUERY):
        part = places[start : start + PLACES_PER_QUERY]
        for query, table in ((_SCORED, images), (_LABELS, labels)):
            # SQLite uses the index for a list of windows, and not for a list of pairs.
            query = query.where(table.c.window_id.in_({window for window, _ in part}))
            query = query.where(tuple_(table.c.window_id, table.c.position).in_(part))
            found |= {(row[0], row[1]): Label(*row) for row in connection.execute(query)}
    return found


def bundles_of(connection: Connection, window_ids: Collection[int]) -> dict[int, str]:
    query = select(windows.c.id, windows.c.bundle)
    within = windows.c.id.between(min(window_ids), max(window_ids))
    return {row.id: row.bundle for row in connection.execute(query.where(within))}


def population(
    connection: Connection, stream: Stream, since: float, until: float
) -> tuple[Population, list[tuple[int, int]]] | None:
    """Describes the windows that can be sampled in this range, and lists their ids and sizes.

    A window can be sampled if it has an estimate and its images' rows have not been pruned. One
    that is out of range or frozen can be too, since only labels can measure it. If the bundle
    was swapped within the range, only the later one's windows count.
    """
    chosen: tuple[ColumnElement[bool], ...] = (
        windows.c.stream_id == stream.id,
        windows.c.id > pruned_up_to(connection, stream, images),
        windows.c.estimated_accuracy.is_not(None),
        windows.c.last_image_at >= since,
        windows.c.first_image_at < until,
    )
    newest = select(windows.c.bundle).where(*chosen).order_by(windows.c.id.desc()).limit(1)
    chosen += (windows.c.bundle == connection.scalar(newest),)
    sizes = select(windows.c.id, windows.c.images).where(*chosen).order_by(windows.c.id)
    if not (rows := connection.execute(sizes).all()):
        return None
    size = sum(row.images for row in rows)
    known = is_known(windows.c)
    first, last, right, estimated = connection.execute(
        select(
            func.min(windows.c.first_image_at),
            func.max(windows.c.last_image_at),
            func.sum(windows.c.estimated_accuracy * windows.c.images).filter(known),
            func.coalesce(func.sum(windows.c.images).filter(known), 0),
        ).where(*chosen)
    ).one()
    predicted, mistakes = _totals(connection, chosen)
    chance = sum(chances for _, chances in predicted.values()) / size
    estimate = right / estimated if estimated else None
    described = Population(
        size, first, last, estimate, chance, size - estimated, predicted, mistakes
    )
    return described, [(row.id, row.images) for row in rows]


def _totals(
    connection: Connection, chosen: Sequence[ColumnElement[bool]]
) -> tuple[dict[str, tuple[int, float]], list[tuple[str, str, float]]]:
    """A `Population`'s `predicted` and `mistakes`, from one pass over these windows' images."""
    cell = (images.c.other_class, images.c.predicted)
    query = (
        select(*cell, func.count(), func.sum(_CHANCE), func.sum(images.c.other_probability))
        .join_from(windows, images)
        .where(*chosen, images.c.predicted.is_not(None))
        .group_by(*cell)
    )
    predicted: dict[str, tuple[int, float]] = {}
    mistakes = []
    for other, answer, count, chance, other_chance in connection.execute(query):
        counted, chances = predicted.get(answer, (0, 0))
        predicted[answer] = (counted + count, chances + (chance or 0))
        if other_chance:
            mistakes.append((other, answer, other_chance))
    return predicted, heapq.nlargest(MOST_MISTAKES, mistakes, key=itemgetter(2))


def add_sample(connection: Connection, stream: Stream, sample: Sample) -> None:
    row = {"population": sample.population._asdict(), "members": sample.members}
    connection.execute(insert(samples).values(stream_id=stream.id, **row))


def samples_of(connection: Connection, stream_id: int) -> list[Sample]:
    """A stream's samples, oldest first."""
    query = select(samples.c.population, samples.c.members).filter_by(stream_id=stream_id)
    return [
        Sample(Population(**drawn_from), [(window, position) for window, position in members])
        for drawn_from, members in connection.execute(query.order_by(samples.c.id))
    ]


def save(connection: Connection, rows: Sequence[Label]) -> None:
    """Stores labels. Each row copies its image's details, so it survives the image's pruning."""
    upsert(connection, labels, [row._asdict() for row in rows])


def of_stream(connection: Connection, stream_id: int) -> list[Label]:
    return [Label(*row) for row in connection.execute(_LABELS.filter_by(stream_id=stream_id))]


def of_window(connection: Connection, window_id: int) -> list[Label]:
    query = _LABELS.filter_by(window_id=window_id).where(labels.c.label.is_not(None))
    return [Label(*row) for row in connection.execute(query)]


def save_result(connection: Connection, stream_id: int, result: LabelResult) -> None:
    figures = dict(vars(result))
    row = {"stream_id": stream_id, "bundle": figures.pop("bundle"), "result": figures}
    upsert(connection, label_results, [row])


def results(connection: Connection) -> dict[int, LabelResult]:
    """The stored label results, by stream id."""
    rows = connection.execute(select(label_results))
    return {row.stream_id: LabelResult(**row.result, bundle=row.bundle) for row in rows}
