"""Every estimator, by name."""

from collections.abc import Mapping

from monitor.estimators.atc import AverageThresholdedConfidence
from monitor.estimators.average_confidence import AverageConfidence
from monitor.estimators.base import Estimator
from monitor.estimators.confidence import Confidence
from monitor.estimators.contrastive import Contrastive
from monitor.estimators.cot import ConfidenceTransport
from monitor.estimators.doc import DifferenceOfConfidences
from monitor.estimators.entropy import Entropy
from monitor.estimators.frechet import FrechetDistance
from monitor.estimators.fused.estimator import Fused
from monitor.estimators.nuclear_norm import NuclearNorm
from monitor.estimators.rotation import RotationAccuracy

ESTIMATORS: Mapping[str, type[Estimator]] = {
    kind.name: kind
    for kind in (
        *(Fused, Contrastive, RotationAccuracy, Confidence, Entropy, FrechetDistance),
        *(AverageConfidence, DifferenceOfConfidences, AverageThresholdedConfidence),
        *(NuclearNorm, ConfidenceTransport),
    )
}
DEFAULT_ESTIMATOR = Fused.name
ALWAYS_REPORTED = Contrastive.name
