"""Brings the manifest of an older bundle up to today's format, in memory."""

from typing import Any

import numpy as np
from scipy.special import logit

from monitor.estimators.classes.reference import ClassReference
from monitor.estimators.fused.estimator import Fused
from monitor.estimators.fused.mixer import Mixer
from monitor.estimators.fused.opinions import Opinions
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

    def reader(name: str) -> Reader:
        features, labels = bank[name], bank["bank_labels"]
        return Reader.fit(Examples(features, labels), Examples(features[:0], labels[:0]), classes)[
            0
        ]

    accuracy = calibration["reference_accuracy"]
    confidence = fits["doc"]["estimator"]["clean_statistic"]
    true_odds, claimed_odds = logit(np.clip([accuracy, confidence], 1e-3, 1 - 0.5 / images))
    shares = fits["cot"]["estimator"]["class_shares"] + 1 / (classes * images)
    opinions = Opinions(
        temperature=bank["temperature"],
        witness=reader("bank_witness"),
        own=reader("bank_features"),
        steady=Steady(
            classifier_weight=1,
            witness_weight=0,
            lead=true_odds - claimed_odds,
            biases=np.zeros(classes, np.float32),
            mix=(shares / shares.sum()).astype(np.float32),
        ),
        labelled_images=images,
        accuracy=accuracy,
        agreement=old["clean_agreement"],
        top1=fits["contrastive"]["estimator"]["clean_statistic"],
    )
    calibration["classes"] = ClassReference.unknown(shares / shares.sum(), accuracy)
    fits["fused"]["estimator"] = Fused(opinions=opinions, mixer=Mixer.shipped())
    fits["fused"]["band"] = Band.as_predicted(accuracy)
