"""Composes the message of a notification. Every channel gets the same one."""

import re
import shlex
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from alerts.class_mix import mix_or_model, moved_answers
from alerts.rules import SUMMARY_GIVES_ESTIMATE, ClassShare, Unreadable, Unverified, severity_of
from alerts.transitions import TURNED_OFF
from alerts.wording import percent, quoted
from storage.records import (
    AlertState,
    Stream,
    WindowResult,
    expected_accuracy,
    iso_time,
    why_unknown,
)

Message = dict[str, Any]
TEST_RULE = "test"
FIGURES = ("estimated_accuracy", "lower", "upper", "reference_accuracy", "contrastive_accuracy")


@dataclass(frozen=True)
class Why:
    """The context in a message: a link to the status page, and what changed in the images."""

    link: str
    changes: Sequence[str] = ()
    fallen_classes: Sequence[dict[str, Any]] = ()
    """Each has a class's `name`, the `figure` that fell, and its `fell_from` and `fell_to`."""


def compose(
    stream: Stream, rule: str, state: AlertState, window: WindowResult | None, why: Why, now: float
) -> Message:
    status = "firing" if state.firing else "resolved"
    since = iso_time(now if state.since is None else state.since)
    headline = _headline(rule, state, window)
    lines = [f"{status.upper()} {rule} on {stream.model}/{stream.stream}: {headline}"]
    already_given = rule in SUMMARY_GIVES_ESTIMATE and state.summary != TURNED_OFF
    if window and window.estimated_accuracy is not None and not already_given:
        lines.append(f"{_accuracy(window)}; the reference is {window.reference_accuracy:.1%}")
    of_a_drop = state.firing and already_given and rule != Unverified.name
    if window and of_a_drop and (cause := mix_or_model(window)):
        lines.append(f"The class mix: {cause}")
    lines.append(f"Since: {since}")
    if why.changes:
        lines.append(f"The images: {'; '.join(why.changes)}")
    if why.fallen_classes:
        lines.append(f"Fell most: {', '.join(map(_fall, why.fallen_classes))}")
    if state.firing and rule == Unverified.name:
        # Without --since, most of the sample would be of images from before the change.
        flags = ["--model", stream.model, "--stream", stream.stream, "--since", since]
        lines.append(f"To draw them: monitor sample {shlex.join(flags)}")
    return {
        "id": str(uuid.uuid4()),
        "status": status,
        "rule": rule,
        "severity": severity_of(rule),
        "model": stream.model,
        "stream": stream.stream,
        "text": "\n".join([*lines, why.link]),
        "since": since,
        "at": iso_time(now),
        **{name: getattr(window, name) if window else None for name in FIGURES},
        "expected_accuracy": expected_accuracy(window) if window else None,
        "changes": list(why.changes),
        "fallen_classes": list(why.fallen_classes),
        "link": why.link,
    }


def _headline(rule: str, state: AlertState, window: WindowResult | None) -> str:
    """Leads with a large move in the model's answers, which is what people on the spot see."""
    leads = state.firing and rule not in (ClassShare.name, Unreadable.name)
    moved = moved_answers(window) if window and leads else None
    return f"{moved}; {state.summary}" if moved else state.summary


def _fall(fallen: dict[str, Any]) -> str:
    span = f"{percent(fallen['fell_from'])} to {percent(fallen['fell_to'])}"
    return f"{fallen['figure']} of {quoted(fallen['name'])} ({span})"


def _accuracy(window: WindowResult) -> str:
    if reason := why_unknown(window):
        return f"Accuracy: unknown, since the window is {reason}"
    return (
        f"Estimated accuracy: {window.estimated_accuracy:.1%} "
        f"(90% interval {window.lower:.1%} to {window.upper:.1%})"
    )


def inert(text: str) -> str:
    """Adds zero-width spaces, so that names like `<!channel>`, `@all` or `[a](b)` stay text."""
    return re.sub(r"([<@\]]|:(?=//))", "\\1\u200b", text)


def chat_text(message: Message) -> str:
    """The text made safe for Slack and the like, which show webhooks' and Alertmanager's text."""
    text, link = str(message["text"]), str(message["link"])
    return inert(text.removesuffix(link)) + (link if text.endswith(link) else "")


def compose_test(link: str, now: float) -> Message:
    stream = Stream(0, "test", "test", "", 0, 0, 0, 0, 0)
    summary = "this is a test from `monitor test-alert`, and nothing is wrong"
    return compose(stream, TEST_RULE, AlertState(True, now, summary=summary), None, Why(link), now)
