"""Draws a random sample to label, and records it so that its labels are recognised later."""

import random
from bisect import bisect_right
from itertools import accumulate

from monitor.common.errors import MonitorError
from monitor.labels.results import update_results
from storage import labels
from storage.database import Database
from storage.records import Label, Stream


def draw(
    database: Database, stream: Stream, size: int, span: tuple[float, float], chance: random.Random
) -> list[Label]:
    with database.reading() as connection:
        if not (found := labels.population(connection, stream, *span)):
            return []
        population, windows = found
        starts = [0, *accumulate(images for _, images in windows)]
        places = []
        for number in chance.sample(range(population.images), min(size, population.images)):
            at = bisect_right(starts, number) - 1
            places.append((windows[at][0], number - starts[at]))
        images = labels.images_at(connection, places)
    if len(images) < len(places):
        raise MonitorError("rows of these windows' images were deleted; narrow it with --since")
    with database.writing() as connection:
        labels.save(connection, list(images.values()))
        labels.add_sample(connection, stream, labels.Sample(population, places))
        update_results(connection, stream.id)
    return [images[place] for place in places]
