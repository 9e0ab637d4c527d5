"""Checks a model's alert settings against its classes and its estimator."""

from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache, partial
from typing import Any

from alerts.rules import MOST_CLASSES_BY_DEFAULT, ClassShare, PrecisionDrop, RecallDrop
from alerts.wording import quoted
from monitor.common.errors import MonitorError
from monitor.config.settings import AlertSettings, ModelSettings
from monitor.datasets.class_names import match_names
from monitor.estimators.registry import DEFAULT_ESTIMATOR, ESTIMATORS


def with_judged_classes(name: str, model: ModelSettings, classes: Sequence[str]) -> ModelSettings:
    """Returns the settings with each class in their alerts spelt as the model spells it.

    A rule that cannot work for this model is an error if it was asked for, and else is turned off.
    """
    match = cache(partial(_spelt, classes))
    estimator, streams = model.estimator or DEFAULT_ESTIMATOR, {}
    for stream, settings in model.streams.items():
        alerts = settings.alerts
        try:
            changes = _turned_off(alerts, len(classes), estimator)
            if alerts.classes:
                changes["classes"] = tuple(dict.fromkeys(match("classes", alerts.classes)))
            if isinstance(limits := alerts.class_share, dict):
                names = match(ClassShare.name, tuple(limits))
                if len(set(names)) < len(names):
                    raise ValueError(f"{ClassShare.name} names a class twice")
                changes[ClassShare.name] = dict(zip(names, limits.values(), strict=True))
        except ValueError as error:
            raise MonitorError(f"{name}/{stream}: alerts.{error}") from error
        streams[stream] = settings.model_copy(update={"alerts": alerts.model_copy(update=changes)})
    return model.model_copy(update={"streams": streams})


def without_class_rules(model: ModelSettings, classes: int) -> str | None:
    """Says why the rules by class that are on by default cannot work for some stream, if so."""
    for alerts in (stream.alerts for stream in model.streams.values()):
        reason = _obstacle(alerts, classes, model.estimator or DEFAULT_ESTIMATOR)
        if reason and (alerts.recall_drop or alerts.precision_drop):
            return f"{RecallDrop.name} and {PrecisionDrop.name} are off, since {reason}"
    return None


def _obstacle(alerts: AlertSettings, classes: int, estimator: str) -> str | None:
    if not ESTIMATORS[estimator].gives_posterior:
        return f"the {estimator} estimator gives no figures by class, as {DEFAULT_ESTIMATOR} does"
    if classes > MOST_CLASSES_BY_DEFAULT and not alerts.classes:
        return (
            f"the model has over {MOST_CLASSES_BY_DEFAULT} classes, and alerts.classes does not "
            "name those to judge"
        )
    return None


def _turned_off(alerts: AlertSettings, classes: int, estimator: str) -> dict[str, Any]:
    if not (reason := _obstacle(alerts, classes, estimator)):
        return {}
    if isinstance(alerts.class_share, float):
        raise ValueError(
            f"{ClassShare.name} cannot be one value, since {reason}; limits for each class work, "
            "as in { defective = 0.15 }"
        )
    drops = (RecallDrop.name, PrecisionDrop.name)
    for rule in drops:
        if getattr(alerts, rule) and rule in alerts.model_fields_set:
            raise ValueError(f"{rule} cannot work and must be false, since {reason}")
    return dict.fromkeys(drops)


def _spelt(classes: Sequence[str], key: str, names: tuple[str, ...]) -> list[str]:
    found = match_names(names, classes)
    for name in names:
        if name not in found:
            nearest = ", ".join(map(quoted, get_close_matches(name, classes, n=5, cutoff=0)))
            raise ValueError(
                f"{key}: {quoted(name)} matches no single class of the model; the nearest are "
                f"{nearest}"
            )
    return [classes[found[name]] for name in names]
