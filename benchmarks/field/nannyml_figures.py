"""Has NannyML's CBPE estimate the same windows, from the same predictions and labelled images."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy.special import softmax

from benchmarks.field import windows
from benchmarks.field.runs import Run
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
    with tempfile.TemporaryDirectory() as folder:
        source, destination = Path(folder, "in.npz"), Path(folder, "out.json")
        np.savez(
            source,
            *(softmax(case.images.signals.logits, axis=1) for case in chosen.values()),
            reference=softmax(labelled.signals.logits, axis=1),
            labels=labelled.labels,
        )
        script = Path(__file__).with_name("cbpe.py")
        subprocess.run([python, "-P", "-W", "ignore", script, source, destination], check=True)
        found = dict(zip(chosen, map(np.array, json.loads(destination.read_text())), strict=True))
    return list(map(found.get, range(len(cases))))
