"""Stores what each stream has learnt from its first healthy windows with a bundle."""

from typing import Any

from sqlalchemy import Connection, select

from storage.records import Stream
from storage.tables import baselines
from storage.upsert import upsert


def save(connection: Connection, stream: Stream, bundle: str, learnt: dict[str, Any]) -> None:
    upsert(connection, baselines, [{"stream_id": stream.id, "bundle": bundle, "learnt": learnt}])


def load(connection: Connection, stream: Stream, bundle: str) -> dict[str, Any] | None:
    query = select(baselines.c.learnt).filter_by(stream_id=stream.id, bundle=bundle)
    learnt: dict[str, Any] | None = connection.scalar(query)
    return learnt
