"""Brings the manifest of an older bundle up to today's format, in memory."""

from typing import Any

import numpy as np
from scipy.special import logit

from monitor.estimators.classes.reference import ClassReference
from monitor.estimators.fused.estimator import Fused
from monitor.estimators.fused.mixer import Mixer
from monitor.estimators.fused.opinions import Opinions
from monitor.estimators.fused.probe import Probe
from monitor.estimators.fused.reader import Examples, Reader
from monitor.estimators.fused.steady import Steady
from monitor.estimators.interval import Band


def from_format_1(manifest: dict[str, Any]) -> None:
    """Rebuilds `fused` from the bank, and from what the baselines recorded of the clean images.

    Format 1 kept no outputs for its labelled images. So the classifier's calibrated confidence
    stands in for the regression that would be fitted on them.
    """
    calibration = manifest["calibration"]
    fits = {fit["name"]: fit for fit in calibration["estimators"]}
    old, classes = fits["fused"]["estimator"], len(manifest["model"]["classes"])
    bank, images = old["inputs"], calibration["held_out_images"]

    def examples(name: str) -> tuple[Examples, Examples]:
        features, labels = bank[name], bank["bank_labels"]
        return Examples(features, labels), Examples(features[:0], labels[:0])

    witness, own = (Reader.fit(*examples(x), classes)[0] for x in ("bank_witness", "bank_features"))
    probe, _ = Probe.fit(
        *examples("bank_witness"), witness.means.centre, witness.means.scale, classes
    )
    accuracy = calibration["reference_accuracy"]
    confidence = fits["doc"]["estimator"]["clean_statistic"]
    true_odds, claimed_odds = logit(np.clip([accuracy, confidence], 1e-3, 1 - 0.5 / images))
    shares = fits["cot"]["estimator"]["class_shares"] + 1 / (classes * images)
    opinions = Opinions(
        temperature=bank["temperature"],
        witness=witness,
        own=own,
        probe=probe,
        steady=Steady(
            weights=[1, 0, 0],
            biases=np.zeros(classes, np.float32),
            leads=np.full(classes, true_odds - claimed_odds, np.float32),
        ),
        classes=ClassReference.unknown((shares / shares.sum()).astype(np.float32), accuracy),
        labelled_images=images,
        accuracy=accuracy,
        agreement=old["clean_agreement"],
        top1=fits["contrastive"]["estimator"]["clean_statistic"],
    )
    fits["fused"]["estimator"] = Fused(opinions=opinions, mixer=Mixer.shipped())
    fits["fused"]["band"] = Band.as_predicted(accuracy)
