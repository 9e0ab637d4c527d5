"""What a notification says. Every channel gets the same message."""

import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from alerts.rules import SUMMARY_GIVES_ESTIMATE
from alerts.transitions import TURNED_OFF
from storage.records import AlertState, Stream, WindowResult, iso_time

Message = dict[str, Any]
TEST_RULE = "test"
FIGURES = ("estimated_accuracy", "lower", "upper", "reference_accuracy", "contrastive_accuracy")


@dataclass(frozen=True)
class Why:
    """What helps someone who was woken to judge an alert."""

    link: str
    changes: Sequence[str] = ()
    fallen_classes: Sequence[dict[str, Any]] = ()
    """Each has its `name`, `images`, `estimated_accuracy`, and that `before`."""


def compose(
    stream: Stream, rule: str, state: AlertState, window: WindowResult | None, why: Why, now: float
) -> Message:
    status = "firing" if state.firing else "resolved"
    since = iso_time(now if state.since is None else state.since)
    lines = [f"{status.upper()} {rule} on {stream.model}/{stream.stream}: {state.summary}"]
    already_given = rule in SUMMARY_GIVES_ESTIMATE and state.summary != TURNED_OFF
    if window and window.estimated_accuracy is not None and not already_given:
        lines.append(
            f"Estimated accuracy: {window.estimated_accuracy:.1%} (90% interval {window.lower:.1%} "
            f"to {window.upper:.1%}); the reference is {window.reference_accuracy:.1%}"
        )
    lines.append(f"Since: {since}")
    if why.changes:
        lines.append(f"The images: {'; '.join(why.changes)}")
    if why.fallen_classes:
        fell = "{name} ({before:.0%} to {estimated_accuracy:.0%})"
        lines.append(f"Fell most: {', '.join(fell.format(**each) for each in why.fallen_classes)}")
    return {
        "id": str(uuid.uuid4()),
        "status": status,
        "rule": rule,
        "model": stream.model,
        "stream": stream.stream,
        "text": "\n".join([*lines, why.link]),
        "since": since,
        "at": iso_time(now),
        **{name: getattr(window, name) if window else None for name in FIGURES},
        "changes": list(why.changes),
        "fallen_classes": list(why.fallen_classes),
        "link": why.link,
    }


def inert(text: str) -> str:
    """A stream or class called `<!channel>`, `@all` or `[a](b)` must mention and link nothing."""
    return re.sub(r"([<@\]]|:(?=//))", "\\1\u200b", text)


def chat_text(message: Message) -> str:
    """Slack and its like show a webhook's `text`, and what Alertmanager passes on."""
    text, link = str(message["text"]), str(message["link"])
    return inert(text.removesuffix(link)) + link * text.endswith(link)


def compose_test(link: str, now: float) -> Message:
    stream = Stream(0, "test", "test", "", 0, 0, 0, 0, 0)
    summary = "this is a test from `monitor test-alert`, and nothing is wrong"
    return compose(stream, TEST_RULE, AlertState(True, now, summary=summary), None, Why(link), now)
