"""Works out the accuracy that a history's labels measure."""

from dataclasses import replace

from sqlalchemy import Connection

from monitor.labels.combining import combine
from storage import labels
from storage.records import LabelResult


def update_result(connection: Connection, stream_id: int) -> LabelResult:
    """Computes and stores a history's label result.

    A sample counts only once it is fully labelled: people skip the images that are hard to label.
    """
    given = {
        (each.window_id, each.position): each
        for each in labels.of_stream(connection, stream_id)
        if each.label is not None
    }
    right = {place: each.label == each.predicted for place, each in given.items()}
    samples = labels.samples_of(connection, stream_id)
    result = LabelResult(
        labelled=len(given),
        labelled_accuracy=sum(right.values()) / len(right) if right else None,
        awaited=len(set(samples[-1].members) - given.keys()) if samples else 0,
    )
    if finished := [each for each in samples if given.keys() >= set(each.members)]:
        population = finished[-1].population
        # Random samples of the same images are together a random sample too.
        alike = (each for each in finished if each.population[:3] == population[:3])
        members = sorted({place for each in alike for place in each.members})
        hits, chances = [right[at] for at in members], [given[at].chance for at in members]
        combined = combine(hits, chances, population.mean_chance, population.images)
        result = replace(
            result,
            sampled=len(members),
            measured_accuracy=sum(hits) / len(hits),
            estimated_accuracy=population.estimated_accuracy,
            combined_accuracy=combined.accuracy,
            lower=combined.lower,
            upper=combined.upper,
            first_image_at=population.first_image_at,
            last_image_at=population.last_image_at,
            unknown_images=population.unknown_images,
        )
    labels.save_result(connection, stream_id, result)
    return result
