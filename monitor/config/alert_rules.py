"""Turns a stream's alert settings into the rules that judge it."""

from alerts import rules
from alerts.transitions import Policy
from monitor.config.settings import StreamSettings


def policy_for(stream: StreamSettings) -> Policy:
    """Class names must be the model's own: see `monitor.windows.judged_classes`."""
    settings = stream.alerts
    chosen: list[rules.Rule] = []
    if settings.accuracy_drop:
        chosen.append(rules.AccuracyDrop(settings.accuracy_drop))
    if settings.accuracy_below:
        chosen.append(rules.AccuracyBelow(settings.accuracy_below))
    if settings.decline:
        chosen.append(rules.Decline(settings.decline))
    if settings.recall_drop:
        chosen.append(rules.RecallDrop(settings.recall_drop, settings.classes))
    if settings.precision_drop:
        chosen.append(rules.PrecisionDrop(settings.precision_drop, settings.classes))
    if settings.class_share:
        chosen.append(rules.ClassShare(settings.class_share, settings.classes))
    if settings.unverified:
        chosen.append(rules.Unverified())
    if settings.out_of_range:
        chosen.append(rules.OutOfRange())
    if settings.frozen_feed:
        chosen.append(rules.FrozenFeed())
    if settings.unreadable:
        chosen.append(rules.Unreadable(settings.unreadable))
    if seconds := no_data_seconds(stream):
        chosen.append(rules.NoData(seconds))
    if settings.backlog:
        chosen.append(rules.Backlog(settings.backlog))
    return Policy(chosen, settings.for_windows)


def no_data_seconds(stream: StreamSettings) -> float | None:
    seconds, window = stream.alerts.no_data, stream.window
    if not seconds or "no_data" in stream.alerts.model_fields_set:
        return seconds
    # The default must not fire just because windows are set to stay open for long.
    open_for = {"count": window.timeout, "time": window.every, "folder": window.settle}
    return max(seconds, 2 * open_for[window.by])
