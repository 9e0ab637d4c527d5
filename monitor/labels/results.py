"""Works out the accuracy, and the figures by class, that a history's labels measure."""

from dataclasses import replace

from sqlalchemy import Connection

from monitor.labels import by_class
from monitor.labels.combining import combine
from storage import bundles, labels
from storage.records import BundleFacts, Label, LabelResult


def update_results(connection: Connection, stream_id: int) -> dict[str, LabelResult]:
    """Returns a history's label results by bundle, and stores that of the latest bundle."""
    rows = sorted(labels.of_stream(connection, stream_id), key=lambda each: -each.window_id)
    samples = labels.samples_of(connection, stream_id)
    bundle_of = labels.bundles_of(connection, {each.window_id for each in rows})
    results = {
        bundle: _result(
            bundles.load(connection, bundle) or BundleFacts(bundle, [], {}),
            [each for each in rows if bundle_of[each.window_id] == bundle],
            [each for each in samples if {bundle_of[at] for at, _ in each.members} == {bundle}],
        )
        for bundle in dict.fromkeys(bundle_of[each.window_id] for each in rows)
    }
    labels.save_result(connection, stream_id, next(iter(results.values())))
    return results


def _result(bundle: BundleFacts, rows: list[Label], samples: list[labels.Sample]) -> LabelResult:
    """A sample counts only once it is fully labelled: people skip the images that are hard."""
    given = {(each.window_id, each.position): each for each in rows if each.label is not None}
    right = {place: each.label == each.predicted for place, each in given.items()}
    names = _class_names(bundle, rows, samples)
    result = LabelResult(
        labelled=len(given),
        labelled_accuracy=sum(right.values()) / len(right) if right else None,
        awaited=len(set(samples[-1].members) - given.keys()) if samples else 0,
        bundle=bundle.id,
        labelled_figures=by_class.measured(by_class.Labelled.of(list(given.values()), names))
        if given
        else None,
    )
    if finished := [each for each in samples if given.keys() >= set(each.members)]:
        population = finished[-1].population
        # Random samples of the same images are together a random sample too.
        alike = (each for each in finished if each.population[:3] == population[:3])
        members = sorted({place for each in alike for place in each.members})
        sample = by_class.Labelled.of([given[at] for at in members], names)
        hits = [right[at] for at in members]
        combined = combine(hits, sample.chance, population.mean_chance, population.images)
        result = replace(
            result,
            sampled=len(members),
            measured_accuracy=sum(hits) / len(hits),
            estimated_accuracy=population.estimated_accuracy,
            combined_accuracy=combined.value,
            lower=combined.lower,
            upper=combined.upper,
            first_image_at=population.first_image_at,
            last_image_at=population.last_image_at,
            unknown_images=population.unknown_images,
            measured_figures=by_class.measured(sample),
            combined_figures=by_class.combined(sample, population),
        )
    return result


def _class_names(bundle: BundleFacts, rows: list[Label], samples: list[labels.Sample]) -> list[str]:
    """The bundle's classes, then any others that are named: an old database may lack the first."""
    named = {name for each in rows for name in (each.predicted, each.label, each.other_class)}
    for population, _ in samples:
        named.update(population.predicted, (other for other, _, _ in population.mistakes))
    return [*bundle.classes, *sorted(filter(None, named.difference(bundle.classes)))]
