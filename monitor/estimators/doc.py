"""Difference of confidences (Guillory et al. 2021): a line in the mean top probability."""

from typing import ClassVar

from monitor.estimators.average_confidence import AverageConfidence
from monitor.estimators.line import LineEstimator


class DifferenceOfConfidences(LineEstimator, AverageConfidence):
    """Estimates accuracy from how far the mean top probability is from its clean value."""

    name: ClassVar[str] = "doc"
