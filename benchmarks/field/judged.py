"""A window of the benchmark with a mixer's estimate, as the daemon would store it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from alerts.rules import Observation
from alerts.transitions import States
from benchmarks.field.fitting import predict
from benchmarks.field.records import Record
from monitor.config.alert_rules import policy_for
from monitor.config.settings import StreamSettings
from monitor.estimators.classes.baseline import Baseline
from monitor.estimators.classes.counts import confusion_of
from monitor.estimators.fused.mixer import Mixer
from monitor.estimators.interval import Band, Estimate
from monitor.evaluation.assessment import Outcome
from monitor.inference.repeats import effective_size
from monitor.windows.stream_memory import StreamMemory
from storage.records import WindowResult


@dataclass(frozen=True)
class Judged:
    """A window, and the estimate of a mixer for it."""

    record: Record
    estimate: Estimate

    @classmethod
    def by(cls, mixer: Mixer, record: Record) -> "Judged":
        prediction = replace(predict(mixer, record), in_range=record.in_range)
        return cls(record, Band.as_predicted(record.reference).around(prediction))

    @property
    def outcome(self) -> Outcome:
        each = self.estimate
        return Outcome(self.record.truth, each.accuracy, each.lower, each.upper, each.out_of_range)

    @cached_property
    def result(self) -> WindowResult:
        """As the first window of a stream."""
        return self.after(None)[0]

    def after(self, memory: StreamMemory | None) -> tuple[WindowResult, StreamMemory]:
        record, estimate = self.record, self.estimate
        memory = memory or StreamMemory(Baseline.of(record.classes, None))
        result = WindowResult(
            images=len(record.labels),
            unreadable=0,
            distinct_images=len(np.unique(record.frame_of)),
            effective_images=effective_size(record.frame_of),
            estimated_accuracy=estimate.accuracy,
            lower=estimate.lower,
            upper=estimate.upper,
            own_error=estimate.own_error,
            out_of_range=estimate.out_of_range,
            images_changed=estimate.changed,
            reference_accuracy=memory.baseline.accuracy,
            estimator="fused",
            bundle="",
            first_image_at=0,
            last_image_at=0,
            scored_at=0,
        )
        names = list(map(str, range(len(record.classes.mix))))
        assert estimate.posterior
        confusion = confusion_of(estimate.posterior, record.predicted, len(names))
        return memory.with_classes(result, confusion, names)


def firing(stream: Iterable[Judged]) -> list[set[str]]:
    """Returns the default rules that fire after each window of one stream."""
    policy, memory, fired = policy_for(StreamSettings()), None, []
    states: States = {}
    for each in stream:
        result, memory = each.after(memory)
        states = policy.advance(states, Observation(result), 0)
        fired.append({rule for rule, state in states.items() if state.firing})
    return fired
