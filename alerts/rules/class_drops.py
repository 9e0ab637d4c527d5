"""The rules on each class's recall and precision."""

from statistics import NormalDist

DEFAULT_CLASS_DROP = 0.1
MOST_CLASSES_BY_DEFAULT = 20
"""A model with more classes has only those judged that the config names."""
FALSE_ALARMS = 0.001
"""For each healthy window, over both figures of all judged classes together."""


def shortfall_to_fire(classes: int) -> float:
    """Returns the standard errors by which a figure must be under its reference to fire."""
    return NormalDist().inv_cdf(1 - FALSE_ALARMS / (2 * classes))
