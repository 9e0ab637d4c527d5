"""Works out the accuracy that a history's labels measure."""

from dataclasses import replace

from sqlalchemy import Connection

from monitor.labels.combining import combine
from storage import labels
from storage.records import Label, LabelResult


def update_results(connection: Connection, stream_id: int) -> dict[str, LabelResult]:
    """Returns a history's label results by bundle, and stores that of the latest bundle."""
    rows = sorted(labels.of_stream(connection, stream_id), key=lambda each: -each.window_id)
    samples = labels.samples_of(connection, stream_id)
    bundle_of = labels.bundles_of(connection, {each.window_id for each in rows})
    results = {
        bundle: _result(
            bundle,
            [each for each in rows if bundle_of[each.window_id] == bundle],
            [each for each in samples if {bundle_of[at] for at, _ in each.members} == {bundle}],
        )
        for bundle in dict.fromkeys(bundle_of[each.window_id] for each in rows)
    }
    labels.save_result(connection, stream_id, next(iter(results.values())))
    return results


def _result(bundle: str, rows: list[Label], samples: list[labels.Sample]) -> LabelResult:
    """A sample counts only once it is fully labelled: people skip the images that are hard."""
    given = {(each.window_id, each.position): each for each in rows if each.label is not None}
    right = {place: each.label == each.predicted for place, each in given.items()}
    result = LabelResult(
        labelled=len(given),
        labelled_accuracy=sum(right.values()) / len(right) if right else None,
        awaited=len(set(samples[-1].members) - given.keys()) if samples else 0,
        bundle=bundle,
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
    return result
