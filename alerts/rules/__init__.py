"""The alert rules: pure functions from an observation to a verdict."""

from typing import Literal

from alerts.rules.accuracy import AccuracyBelow, AccuracyDrop, Decline, Unverified
from alerts.rules.base import Level, Observation, Rule, Verdict
from alerts.rules.class_drops import (
    DEFAULT_CLASS_DROP,
    MOST_CLASSES_BY_DEFAULT,
    PrecisionDrop,
    RecallDrop,
    shortfall_to_fire,
)
from alerts.rules.class_shares import ClassShare, ShareRange
from alerts.rules.feed import Backlog, FrozenFeed, NoData, OutOfRange, Unreadable

__all__ = [
    "DEFAULT_CLASS_DROP",
    "MOST_CLASSES_BY_DEFAULT",
    "AccuracyBelow",
    "AccuracyDrop",
    "Backlog",
    "ClassShare",
    "Decline",
    "FrozenFeed",
    "Level",
    "NoData",
    "Observation",
    "OutOfRange",
    "PrecisionDrop",
    "RecallDrop",
    "Rule",
    "ShareRange",
    "Unreadable",
    "Unverified",
    "Verdict",
    "severity_of",
    "shortfall_to_fire",
]

Severity = Literal["critical", "warning"]

SUMMARY_GIVES_ESTIMATE = frozenset(
    {AccuracyBelow.name, AccuracyDrop.name, Decline.name, Unverified.name}
)
"""Rules whose summaries state the estimate and its interval. Other rules' messages add a line."""

WARNINGS = frozenset({Unverified.name})
"""Rules that need wake nobody. deploy/prometheus/relay.rules.yml names the same ones."""


def severity_of(rule: str) -> Severity:
    return "warning" if rule in WARNINGS else "critical"
