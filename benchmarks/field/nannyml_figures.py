"""Has NannyML's CBPE estimate the same windows, from the same predictions and labelled images."""

from pathlib import Path

import numpy as np
from scipy.special import softmax

from benchmarks.field import windows
from benchmarks.field.runs import Run
from benchmarks.other_python import run_script
from monitor.inference.signals import Labelled

COMPARED = (windows.TARGET, windows.UNSHIFTED, windows.RARE, windows.RARE_UNSHIFTED)
MOST_CLASSES = 25
"""With more, no class has enough of a window's images to be compared."""


def confusions(python: Path, run: Run, seed: int) -> list[np.ndarray | None]:
    """Returns CBPE's confusion matrix for each of the run's cases that is compared."""
    labelled = Labelled.join([run.calibration_sets.bank, run.calibration_sets.clean])
    classes = labelled.signals.logits.shape[1]
    # CBPE cannot be fitted where a class has under two labels.
    fits = np.bincount(labelled.labels, minlength=classes).min() >= 2
    cases = list(windows.cases(run, seed))
    if run.local or run.known or classes > MOST_CLASSES or not fits:
        return [None] * len(cases)
    chosen = {at: x for at, x in enumerate(cases) if x.condition in COMPARED}
    arrays = {str(at): softmax(x.images.signals.logits, axis=1) for at, x in chosen.items()}
    arrays |= {"reference": softmax(labelled.signals.logits, axis=1), "labels": labelled.labels}
    matrices = run_script(python, Path(__file__).with_name("cbpe.py"), arrays)
    found = dict(zip(chosen, map(np.array, matrices), strict=True))
    return list(map(found.get, range(len(cases))))
