"""Stores which daemon ran each stream last, so that it knows the ones that left its settings."""

from sqlalchemy import Connection, select

from storage.records import Stream
from storage.tables import keepers, streams
from storage.upsert import upsert


def record(connection: Connection, stream: Stream, daemon: str) -> None:
    upsert(connection, keepers, [{"stream_id": stream.id, "daemon": daemon}])


def kept_by(connection: Connection, daemon: str) -> list[Stream]:
    query = select(streams).join_from(streams, keepers).where(keepers.c.daemon == daemon)
    return [Stream(*row) for row in connection.execute(query)]
