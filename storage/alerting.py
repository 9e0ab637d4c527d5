"""Stores alert states, and the outbox of notifications that wait to be delivered."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any, Literal

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from storage.records import AlertState, Notification, Stream
from storage.tables import alert_states, notifications

Delivery = Literal["pending", "delivered", "rejected"]

_STATES = select(
    alert_states.c.rule, *(alert_states.c[column.name] for column in fields(AlertState))
).filter_by(stream_id=bindparam("stream"))
_PENDING_BY_STREAM = (
    select(notifications.c.stream_id, func.count())
    .filter_by(state="pending", channel=bindparam("channel"))
    .group_by(notifications.c.stream_id)
)


def load_states(connection: Connection, stream: Stream) -> dict[str, AlertState]:
    rows = connection.execute(_STATES, {"stream": stream.id})
    return {rule: AlertState(*state) for rule, *state in rows}


def save_states(connection: Connection, stream: Stream, states: Mapping[str, AlertState]) -> None:
    connection.execute(delete(alert_states).filter_by(stream_id=stream.id))
    rows = [{"stream_id": stream.id, "rule": rule, **vars(state)} for rule, state in states.items()]
    if rows:
        connection.execute(insert(alert_states), rows)


def enqueue(connection: Connection, stream: Stream, channel: str, payload: dict[str, Any]) -> None:
    connection.execute(
        insert(notifications).values(
            stream_id=stream.id, channel=channel, payload=payload, state="pending", attempts=0
        )
    )


def oldest_pending(
    connection: Connection, stream_ids: Collection[int], channel: str, after: int = 0
) -> Notification | None:
    query = (
        select(notifications.c.id, notifications.c.payload, notifications.c.attempts)
        .filter_by(state="pending", channel=channel)
        .where(notifications.c.stream_id.in_(stream_ids), notifications.c.id > after)
    )
    row = connection.execute(query.order_by(notifications.c.id).limit(1)).first()
    return Notification(row.id, _upgraded(row.payload), row.attempts) if row else None


def count_pending(connection: Connection, stream_ids: Collection[int], channel: str) -> int:
    """Asked twice a second. The queue is mostly empty, and a list of 1,000 ids is slow to send."""
    rows = connection.execute(_PENDING_BY_STREAM, {"channel": channel})
    return sum(count for stream_id, count in rows if stream_id in stream_ids)


def record_attempt(
    connection: Connection, notification: Notification, state: Delivery, error: str | None
) -> None:
    """Stores the payload too, since it says which recipients have been reached."""
    connection.execute(
        update(notifications)
        .filter_by(id=notification.id)
        .values(payload=notification.payload)
        .values(state=state, attempts=notification.attempts + 1, last_error=error)
    )


def firing_messages(connection: Connection, stream_ids: Collection[int]) -> list[dict[str, Any]]:
    query = select(alert_states.c.message).where(alert_states.c.stream_id.in_(stream_ids))
    messages = connection.scalars(query.filter_by(announced=True))
    return [_upgraded(message) for message in messages if message]


def past_messages(
    connection: Connection, stream: Stream, channel: str, most: int
) -> list[dict[str, Any]]:
    """The messages queued for this stream and channel, newest first."""
    query = select(notifications.c.payload).filter_by(stream_id=stream.id, channel=channel)
    messages = connection.scalars(query.order_by(notifications.c.id.desc()).limit(most))
    return [_upgraded(message) for message in messages]


def _upgraded(message: dict[str, Any]) -> dict[str, Any]:
    """Messages stored before schema 0004 have no severity, and were all sent as critical."""
    return message if "severity" in message else message | {"severity": "critical"}
