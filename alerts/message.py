"""What a notification says. Every channel gets the same message."""

import uuid
from typing import Any

from storage.records import AlertState, Stream, WindowResult, iso_time

Message = dict[str, Any]
FIGURES = ("estimated_accuracy", "lower", "upper", "reference_accuracy", "contrastive_accuracy")


def compose(
    stream: Stream, rule: str, state: AlertState, window: WindowResult | None, now: float
) -> Message:
    status = "firing" if state.firing else "resolved"
    return {
        "id": str(uuid.uuid4()),
        "status": status,
        "rule": rule,
        "model": stream.model,
        "stream": stream.stream,
        "text": f"{status.upper()} {rule} on {stream.model}/{stream.stream}: {state.summary}",
        "since": iso_time(state.since or now),
        "at": iso_time(now),
        **{name: getattr(window, name) if window else None for name in FIGURES},
    }
