"""What a stream's earlier windows mean for the next: its usual mix, and counts of rare classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from sqlalchemy import Connection

from monitor.estimators.classes import figures
from monitor.estimators.classes.baseline import Baseline
from monitor.estimators.classes.counts import Tally
from monitor.estimators.classes.pooling import LONG_SPAN_IMAGES, MOST_WINDOWS, Pooled
from monitor.windows import class_results
from monitor.windows.confusion_table import confusion_by_name
from storage import baselines, browsing
from storage.records import Stream, WindowResult, is_healthy, why_unknown

MILD_SHORTFALL = 2.5
"""A window is not learnt from if a class is this many standard errors under its reference."""


@dataclass(frozen=True)
class StreamMemory:
    """A stream's baseline, and the tallies of its recent windows, newest first."""

    baseline: Baseline
    recent: tuple[Tally, ...] = ()

    def resumed(
        self, connection: Connection, stream: Stream, bundle: str, estimator: str
    ) -> "StreamMemory":
        """Returns the memory as it was after the stream's last stored window."""
        learnt = baselines.load(connection, stream, bundle)
        baseline = Baseline.of(self.baseline.reference, self.baseline.given_mix, learnt)
        windows = browsing.latest_known(connection, stream, bundle, estimator, MOST_WINDOWS - 1)
        counted = (each for each in windows if each.confusion)
        return StreamMemory(baseline, tuple(map(class_results.tally_of, counted)))

    def with_classes(
        self, result: WindowResult, confusion: csr_array, names: Sequence[str]
    ) -> tuple[WindowResult, "StreamMemory"]:
        """Returns the result with its figures by class, and the memory after that window."""
        baseline, own = self.baseline, Tally.of(confusion)
        predicted = own.predicted.round().astype(int)
        columns = {"images": predicted, "share": predicted / result.images}
        columns |= {"usual_share": baseline.answers} | class_results.own_columns(own)
        tally = class_results.tally_of(
            replace(result, classes=class_results.by_name(names, columns))
        )
        unknown = bool(why_unknown(result))
        stands_alone = unknown or result.late
        tallies = (tally,) if stands_alone else (tally, *self.recent)
        pooled, longer = Pooled(tallies), Pooled(tallies, LONG_SPAN_IMAGES)
        recall, precision = (
            figures.confirmed(figure(pooled, baseline), figure(longer, baseline))
            for figure in (figures.recall, figures.precision)
        )
        for name, each in {"recall": recall, "precision": precision}.items():
            if unknown:
                nothing = np.zeros(len(names))
                each = each._replace(lower=nothing, upper=nothing + 1, shortfall=nothing * np.nan)
            columns |= class_results.share_columns(name, each)
        columns |= {"windows": pooled.windows, "first_image_at": pooled.first_image_at}
        present = pooled.true >= min(1, pooled.true.max())
        f1 = 2 * pooled.right / (pooled.true + pooled.predicted + figures.TINY)
        result = replace(
            result,
            classes=class_results.by_name(names, columns),
            confusion=confusion_by_name(confusion, names),
            balanced_accuracy=float(np.nan_to_num(recall.value)[present].mean()),
            macro_f1=float(f1[present | (pooled.predicted > 0)].mean()),
            reference_at_mix=baseline.reference.accuracy_at(own.true / own.true.sum()),
        )
        if stands_alone:
            return result, self
        worst = np.nanmax([recall.shortfall, precision.shortfall])
        if not baseline.complete and is_healthy(result) and worst < MILD_SHORTFALL:
            counts = confusion * tally.independence
            baseline = baseline.with_window(counts, changed=result.images_changed)
        return result, StreamMemory(baseline, (tally, *self.recent)[: MOST_WINDOWS - 1])
